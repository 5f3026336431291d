// The part of Python's grammar that TVMScript uses, as a tree.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tvmscript/python/tokens.hpp"

namespace tenon::tvmscript {

struct Expr {
  enum Kind : uint8_t {
    kName,
    kNumber,
    kString,
    kConstant,   // None, True, False or ...
    kAttribute,  // items[0].text
    kCall,       // the callee, then the arguments
    kKeyword,    // text=items[0]
    kStarred,    // text is * or **
    kSubscript,  // the object, then the indices
    kSlice,      // start, stop and step, each of which may be null
    kSequence,   // a tuple or a list
    kDict,       // keys and values in turn
    kUnary,
    kBinary,
    kConditional,  // condition, then, otherwise
    kLambda        // the parameters' names, then the body
  };
  Kind kind = kName;
  TenonLocation where{};
  int depth = 1;
  std::string_view text;
  std::vector<const Expr*> items;
};

struct Stmt;
using Suite = std::vector<const Stmt*>;

struct Stmt {
  enum Kind : uint8_t {
    kExpression,
    kAssign,  // target: annotation = value; `name` is the operator of an augmented one
    kFor,
    kWhile,
    kIf,
    kWith,
    kAssert,  // `target` is the message
    kReturn,
    kJump,      // break or continue, in `name`
    kImport,    // binds `name` to the dotted path in `value`
    kFunction,  // `value` is the decorator; parameters are assignments, kept in `otherwise`
    kClass,
    kPython  // an undecorated def or class, which was skipped
  };
  Kind kind = kExpression;
  TenonLocation where{};
  std::string_view name;
  const Expr* target = nullptr;
  const Expr* annotation = nullptr;
  const Expr* value = nullptr;
  Suite body;
  Suite otherwise;
  bool has_else = false;
};

// Owns trees. They also point into the source.
struct SyntaxArena {
  std::deque<Expr> expressions;
  std::deque<Stmt> statements;
  std::deque<std::string> strings;
};

Suite parse_file(std::span<const Token> tokens, SyntaxArena& arena);

// An expression that was written inside a string at `where`.
const Expr& parse_expression(std::string_view text, TenonLocation where, SyntaxArena& arena);

// The error for Python that means something only when it is run.
Error needs_python(TenonLocation where, std::string_view what);

// Counts one level of recursion while it lives, and refuses more than the stack is sure to hold.
class Nesting {
 public:
  static constexpr int kLimit = 1200;

  Nesting(int& depth, TenonLocation where) : depth_(depth) { check(++depth_, where); }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

  static void check(size_t depth, TenonLocation where);

 private:
  int& depth_;
};

}  // namespace tenon::tvmscript
