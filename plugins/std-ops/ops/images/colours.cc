// Recolouring images.
#include "definitions.h"

namespace std_ops {

void RegisterImagesColours(od::Plugin& plugin) {
  plugin.Op("RGBToHSV(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts colours to hue, saturation and value.", SameShape});
  plugin.Op("HSVToRGB(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts hue, saturation and value to colours.", SameShape});
  plugin.Op("AdjustHue(images: T, delta: float) -> (output: T) {T: type in [half,float] = float}",
            {"Turns the hue of each colour.", SameShape});
  plugin.Op(
      "AdjustSaturation(images: T, scale: float) -> (output: T) {T: type in [half,float] = float}",
      {"Scales the saturation of each colour.", SameShape});
  plugin.Op(
      "AdjustContrastv2(images: T, contrast_factor: float) -> (output: T) "
      "{T: type in [half,float] = float}",
      {"Scales each element's distance from the mean of its image's channel.", SameShape});
}

}  // namespace std_ops
