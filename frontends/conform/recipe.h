// Recipes tell `opdock conform` how to make valid inputs for an op. An op needs none if its inputs
// may all have one shape, or be scalars, and hold any values. To add some, put a file into
// recipes/, and try it with `opdock conform cpu-portable.so --cases FILE`, which needs no rebuild.
//
// A recipe is a line: the ops that it serves, a colon, a term for each input, and settings. An
// indented line continues the one above, and # starts a comment. An op may have several recipes.
//
//   Sum Mean:              [n,a,b] {0,2}
//   ?(Resource)ScatterAdd: [m,a] [n]~0:m [n,a]
//   AvgPoolGrad:           {n,h,h,c} like(AvgPool([n,h,h,c])) ksize={1,k,k,1} k=1..3 h=3..9 ...
//   Stack*V2:              do $s=StackV2(-1) StackPushV2($s [n]) StackPopV2($s)
//
// Ops are shell patterns, in which ?(text) is optional. Spaces separate terms, so none is inside.
//
// Sizes    A lower-case letter is a size, drawn anew for each case. `n` also becomes 0, and
//          grows past 2^16. Wherever a number stands, + - * / ( ) and sizes may be used.
// Terms    [n,a+1]  []         random values of this shape; the signature gives the dtype
//          [*]  [*,a]          * is zero to four sizes, the same throughout the line
//          [n]~0.1:2  [n]~0:m  values from the first bound to below the second; default -2:2 for
//                              floats, -9:10 for signed and 0:10 for unsigned integers
//          [n]~sorted:m        rising integers below m, with repeats
//          [n]~distinct:m      different integers below m
//          [n]~finite          never gets NaN or an infinity
//          3  a-1  true  'text'  {0,a}  {{0,1},{2,0}}     constants; in a text, \x20 is a byte
//          <[n,a] [n,b]>       the tensors of a list argument
//          int64:[n]           a dtype that the signature leaves open, as in a list(type)
//          Op(terms settings)  the output of another op; Op(...).1 is its second, and A|B(...)
//                              draws the op. The reference computes it first, unless it is a handle
//          like(term)          random values in the shape of the term; it takes ~ too
//          $x=term  $x  $x.1   names a term, and uses it again
//          A tensor given for a ref or resource argument becomes a variable, whose value is
//          compared after the run.
// Settings k=1..3  k=1|8|a+1   the range or the choices of a size
//          padding=SAME|VALID  axis=-1  strides={1,s,s,1}  shape={a}  shape=?  T=float  Tb=Ta
//                              an attribute. Those of the line reach every op in it that has them.
//          Types that are not set go through all that the plugin takes, and bools are drawn. Other
//          attributes keep their defaults.
// Scripts  After `do`, the terms are calls that run in order in one graph. The op under test is
//          among them, and all their outputs are compared. Scripts for the op `claims` are shown
//          to a plugin's claimers.
#pragma once

#include <opdock/signature.h>

namespace opdock::conform {

inline constexpr const char* kClaims = "claims";

using Settings = std::map<std::string, std::string, std::less<>>;

struct Term {
  enum class Kind : uint8_t { kRandom, kLike, kConstant, kList, kCall, kName };

  Kind kind = Kind::kConstant;
  std::string text;     // the sizes, the constant, the op or the name
  std::string range;    // what follows ~
  std::string dtype;    // what precedes :
  std::string binding;  // the name that it is given
  int output = 0;
  std::vector<Term> terms;
  Settings settings;
};

struct Recipe {
  bool Serves(const std::string& op) const;

  std::string origin;  // "file:line"
  std::vector<std::string> ops;
  bool is_script = false;
  std::vector<Term> terms;
  Settings settings;
};

std::vector<Recipe> ParseRecipes(std::string_view file_name, std::string_view text);
std::vector<Recipe> BuiltInRecipes();

// Recipes made from a signature alone, the likeliest first. The op may refuse any of them.
struct Guesses {
  std::vector<Recipe> elementwise;
  std::vector<Recipe> others;
};
Guesses GuessRecipes(const Signature& signature);

// The pieces between the separators that no bracket or quote encloses. None is empty.
std::vector<std::string> Split(std::string_view text, char separator);

}  // namespace opdock::conform
