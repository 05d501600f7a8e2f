// Prints what a compiled plugin relies on in the <opdock/plugin.h> that this was built with, one
// fact a line. The size of a struct that may grow is not among them.

#include <opdock/plugin.h>

#include <iostream>
#include <typeinfo>

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define FIELD(type, field)                                                                      \
  std::cout << #type "." #field " at " << offsetof(type, field) << ", " << sizeof(type{}.field) \
            << " bytes of " << typeid(type{}.field).name() << '\n';
// NOLINTEND(bugprone-macro-parentheses)
#define SIZE(type) std::cout << #type " has " << sizeof(type) << " bytes\n";
#define VALUE(name) std::cout << #name " is " << (name) << '\n';

int main() {
#include "../v1.0/names.inc"
}
