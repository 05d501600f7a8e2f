// The equation of an Einsum, for shape functions and kernels alike.
#pragma once

#include <opdock/plugin/node.hpp>

namespace common {

// An equation resolved against its inputs' shapes, of which any size may be od::kUnknown.
struct EinsumAxes {
  // A label is a number from 0. The axes under an ellipsis have labels too, and there an input's
  // size may be 1 where the label's is not.
  std::array<od::DimVector, 2> inputs;
  od::DimVector output;
  od::DimVector sizes;  // by label

  od::DimVector SizesOf(od::Dims labels) const {
    od::DimVector dims;
    for (const int64_t label : labels) dims.push_back(sizes[label]);
    return dims;
  }
};

class EinsumEquation {
 public:
  // What stands for "..." in a term.
  static constexpr char kEllipsis = '.';

  EinsumEquation(std::string_view equation, int input_count) : text_(equation) {
    const size_t arrow = equation.find("->");
    od::Require(arrow != std::string_view::npos, "the equation '", text_, "' has no '->'");
    const std::string_view left = equation.substr(0, arrow);
    const size_t comma = left.find(',');
    inputs_.push_back(Parse(left.substr(0, comma)));
    if (comma != std::string_view::npos) inputs_.push_back(Parse(left.substr(comma + 1)));
    output_ = Parse(equation.substr(arrow + 2));
    od::Require(std::ssize(inputs_) == input_count, "the equation '", text_, "' does not suit ",
                input_count, " inputs; Einsum takes one or two");
    for (const char letter : output_) {
      od::Require(letter == kEllipsis || left.find(letter) != std::string_view::npos,
                  "the output of '", text_, "' has a label that no input has");
    }
  }

  // One character for each label.
  const std::string& input(int index) const { return inputs_[index]; }
  const std::string& output() const { return output_; }

  EinsumAxes Resolve(std::span<const od::Dims> shapes) const {
    std::array<int64_t, 2> covered{};  // axes under each input's ellipsis
    for (size_t i = 0; i < shapes.size(); ++i) {
      const bool has_ellipsis = inputs_[i].find(kEllipsis) != std::string::npos;
      covered[i] = std::ssize(shapes[i]) - std::ssize(inputs_[i]) + (has_ellipsis ? 1 : 0);
      od::Require(has_ellipsis ? covered[i] >= 0 : covered[i] == 0, "input ", i, ", of shape ",
                  shapes[i], ", does not suit the equation '", text_, "'");
    }
    const int64_t broadcast = std::max(covered[0], covered[1]);
    od::Require(broadcast == 0 || output_.find(kEllipsis) != std::string::npos, "the output of '",
                text_, "' needs an ellipsis for the inputs' other axes");
    EinsumAxes axes;
    axes.output = Labels(output_, broadcast);
    axes.sizes = od::DimVector(letters_.size(), od::kUnknown);
    axes.sizes.append(od::DimVector(broadcast, 1));
    for (size_t i = 0; i < shapes.size(); ++i) {
      axes.inputs[i] = Labels(inputs_[i], broadcast, broadcast - covered[i]);
      for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
        const bool broadcasts = axes.inputs[i][axis] >= std::ssize(letters_);
        const int64_t given = shapes[i][axis];
        int64_t& size = axes.sizes[axes.inputs[i][axis]];
        if (broadcasts && given == 1) continue;
        if (size == od::kUnknown || (broadcasts && size == 1)) size = given;
        od::Require(given == size || given == od::kUnknown, "axis ", axis, " of input ", i,
                    " has size ", given, ", but its label in '", text_, "' has size ", size);
      }
    }
    return axes;
  }

 private:
  std::string Parse(std::string_view term) {
    std::string labels;
    for (size_t i = 0; i < term.size(); ++i) {
      const char letter = term[i];
      if (letter == ' ') continue;
      if (letter == kEllipsis) {
        od::Require(term.substr(i, 3) == "..." && labels.find(kEllipsis) == std::string::npos,
                    "the equation '", text_, "' has a stray '.'");
        i += 2;
      } else if (letters_.find(letter) == std::string::npos) {
        od::Require(letter != ',', "the equation '", text_, "' has too many terms");
        letters_ += letter;
      }
      labels += letter;
    }
    return labels;
  }

  // An ellipsis stands for the broadcast axes from `skipped` on.
  od::DimVector Labels(const std::string& term, int64_t broadcast, int64_t skipped = 0) const {
    od::DimVector labels;
    for (const char letter : term) {
      if (letter != kEllipsis) labels.push_back(static_cast<int64_t>(letters_.find(letter)));
      for (int64_t i = skipped; letter == kEllipsis && i < broadcast; ++i)
        labels.push_back(std::ssize(letters_) + i);
    }
    return labels;
  }

  std::string text_;
  std::string letters_;
  std::vector<std::string> inputs_;
  std::string output_;
};

}  // namespace common
