// Recursive descent, with precedence climbing for operators.
#include "tvmscript/python/syntax.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tenon::tvmscript {
namespace {

using Exprs = std::vector<const Expr*>;

enum Precedence { kNoOperator, kOr, kAnd, kNot, kCompare, kBitOr, kUnary = kBitOr + 6, kPower };

int precedence_of(const Token& token) {
  constexpr std::pair<std::string_view, int> kLevels[] = {
      {"+", kBitOr + 4},  {"-", kBitOr + 4},  {"*", kBitOr + 5},  {"/", kBitOr + 5},
      {"//", kBitOr + 5}, {"%", kBitOr + 5},  {"<", kCompare},    {"<=", kCompare},
      {">", kCompare},    {">=", kCompare},   {"==", kCompare},   {"!=", kCompare},
      {"and", kAnd},      {"or", kOr},        {"|", kBitOr},      {"^", kBitOr + 1},
      {"&", kBitOr + 2},  {"<<", kBitOr + 3}, {">>", kBitOr + 3}, {"**", kPower}};
  if (token.kind != Token::kSymbol || token.text == "," || token.text == ")") return kNoOperator;
  for (const auto& [symbol, level] : kLevels) {
    if (token.text == symbol) return level;
  }
  return kNoOperator;
}

class Parser {
 public:
  Parser(std::span<const Token> tokens, SyntaxArena& arena) : next_(tokens.data()), arena_(arena) {}

  Suite file() {
    Suite suite;
    while (next_->kind != Token::kEnd) {
      if (is_beside_the_module()) {
        while (next_->is("@")) skip_compound();
        skip_compound();
      } else {
        statement(suite);
      }
    }
    return suite;
  }

  const Expr* lone_expression() {
    const Expr* result = expression();
    expect(Token::kNewline, "the end of the expression");
    return result;
  }

 private:
  // A main block, a test, or a line that only shows something.
  [[nodiscard]] bool is_beside_the_module() const {
    if (next_->is("if")) return next_[1].text == "__name__" && next_[2].is("==");
    const Token* word = next_->is("@") ? next_ + 1 : next_;
    if (word->kind != Token::kName) return false;
    if (word != next_)
      return word->text == "pytest" ||
             (word->text == "tvm" && word[1].is(".") && word[2].text == "testing");
    const bool shows =
        word->text == "print" ? word[1].is("(") : word[1].is(".") && word[2].text == "show";
    for (; shows && word->kind != Token::kNewline && word->kind != Token::kEnd; ++word) {
      if (word->is(";")) return false;
    }
    return shows;
  }

  bool accept(std::string_view symbol) {
    if (!next_->is(symbol)) return false;
    ++next_;
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) unexpected(fmt::format("'{}'", symbol));
  }

  std::string_view expect(Token::Kind kind, std::string_view what) {
    if (next_->kind != kind) unexpected(what);
    return next_++->text;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (next_->kind == Token::kFormatString) throw needs_python(next_->where, "an f-string");
    if (next_->is("for")) throw needs_python(next_->where, "a comprehension");
    for (const char* word :
         {"try", "raise", "del", "global", "nonlocal", "yield", "async", "await", "is", "in"}) {
      if (next_->is(word)) throw needs_python(next_->where, fmt::format("'{}'", word));
    }
    std::string found = fmt::format("'{}'", next_->text);
    if (next_->kind == Token::kString) found = "a string";
    if (next_->kind == Token::kNewline) found = "the end of the line";
    if (next_->kind == Token::kIndent) found = "more indentation";
    if (next_->kind == Token::kDedent) found = "less indentation";
    if (next_->kind == Token::kEnd) found = "the end of the file";
    throw Error(next_->where, fmt::format("expected {}, found {}", wanted, found));
  }

  const Expr* node(Expr::Kind kind, TenonLocation where, std::string_view text, Exprs items = {}) {
    int depth = 0;
    for (const Expr* item : items) depth = std::max(depth, item != nullptr ? item->depth : 0);
    if (kind != Expr::kKeyword) Nesting::check(++depth, where);
    return &arena_.expressions.emplace_back(Expr{kind, where, depth, text, std::move(items)});
  }

  // item ("," item)* [","], which is a tuple if it has a comma.
  const Expr* expressions(int least = kNoOperator) {
    const auto item = [&] { return least == kNoOperator ? starred() : binary(least); };
    const Expr* first = item();
    if (!next_->is(",")) return first;
    Exprs items{first};
    while (accept(",") && next_->kind != Token::kNewline && !next_->is("=") && !next_->is(")") &&
           !next_->is("in")) {
      items.push_back(item());
    }
    return node(Expr::kSequence, first->where, {}, std::move(items));
  }

  const Expr* starred() {
    const Token& star = *next_;
    if (!accept("*") && !accept("**")) return expression();
    return node(Expr::kStarred, star.where, star.text, {expression()});
  }

  const Expr* expression() {
    const Nesting nesting(depth_, next_->where);
    if (next_->is("lambda")) return lambda();
    const Expr* value = binary(kOr);
    if (!accept("if")) return value;
    const Expr* condition = binary(kOr);
    expect("else");
    return node(Expr::kConditional, value->where, {}, {condition, value, expression()});
  }

  const Expr* lambda() {
    const TenonLocation where = next_++->where;
    Exprs items;
    while (!accept(":")) {
      if (!items.empty()) expect(",");
      items.push_back(name());
    }
    items.push_back(expression());
    return node(Expr::kLambda, where, {}, std::move(items));
  }

  // Operators of at least this precedence. `a < b < c` becomes `a < b and b < c`.
  const Expr* binary(int least) {
    const Expr* left = unary(least);
    const Expr* compared = nullptr;
    for (int level = 0; (level = precedence_of(*next_)) >= least;) {
      const Token& symbol = *next_++;
      const Expr* right = level == kPower ? operand(kUnary) : binary(level + 1);
      if (level == kCompare && compared != nullptr) {
        const Expr* link = node(Expr::kBinary, symbol.where, symbol.text, {compared, right});
        left = node(Expr::kBinary, symbol.where, "and", {left, link});
      } else {
        left = node(Expr::kBinary, symbol.where, symbol.text, {left, right});
      }
      compared = level == kCompare ? right : nullptr;
    }
    return left;
  }

  const Expr* operand(int least) {
    const Nesting nesting(depth_, next_->where);
    return binary(least);
  }

  const Expr* unary(int least) {
    const Token& symbol = *next_;
    if (least <= kNot && accept("not")) {
      return node(Expr::kUnary, symbol.where, symbol.text, {operand(kNot)});
    }
    if (accept("-") || accept("+") || accept("~")) {
      return node(Expr::kUnary, symbol.where, symbol.text, {operand(kUnary)});
    }
    return trailers(atom());
  }

  const Expr* trailers(const Expr* value) {
    for (;;) {
      if (accept(".")) {
        value = node(Expr::kAttribute, value->where, expect(Token::kName, "a name"), {value});
      } else if (accept("(")) {
        value = node(Expr::kCall, value->where, {}, items({value}, ")", &Parser::argument));
      } else if (accept("[")) {
        value = node(Expr::kSubscript, value->where, {}, items({value}, "]", &Parser::index));
      } else {
        return value;
      }
    }
  }

  Exprs items(Exprs all, std::string_view closing, const Expr* (Parser::*item)()) {
    while (!accept(closing)) {
      all.push_back((this->*item)());
      if (!accept(",") && !next_->is(closing)) unexpected(fmt::format("',' or '{}'", closing));
    }
    return all;
  }

  const Expr* argument() {
    const Token& first = *next_;
    if (first.kind != Token::kName || !next_[1].is("=")) return starred();
    next_ += 2;
    return node(Expr::kKeyword, first.where, first.text, {expression()});
  }

  const Expr* index() {
    const TenonLocation where = next_->where;
    const auto bound = [&] {
      return next_->is(":") || next_->is(",") || next_->is("]") ? nullptr : expression();
    };
    const Expr* start = next_->is(":") ? nullptr : starred();
    if (!accept(":")) return start;
    const Expr* stop = bound();
    return node(Expr::kSlice, where, {}, {start, stop, accept(":") ? bound() : nullptr});
  }

  const Expr* name() {
    const TenonLocation where = next_->where;
    return node(Expr::kName, where, expect(Token::kName, "a name"));
  }

  const Expr* atom() {
    const Token& first = *next_;
    if (first.kind == Token::kName) return name();
    if (first.kind == Token::kNumber) return node(Expr::kNumber, first.where, next_++->text);
    if (first.kind == Token::kString) return strings();
    if (accept("["))
      return node(Expr::kSequence, first.where, {}, items({}, "]", &Parser::starred));
    if (accept("{")) return dict(first.where);
    if (accept("(")) {
      if (accept(")")) return node(Expr::kSequence, first.where, {});
      const Expr* inner = expressions();
      expect(")");
      return inner;
    }
    if (accept("None") || accept("True") || accept("False") || accept("...")) {
      return node(Expr::kConstant, first.where, first.text);
    }
    unexpected("an expression");
  }

  const Expr* strings() {
    const Token& first = *next_++;
    if (next_->kind != Token::kString) return node(Expr::kString, first.where, first.text);
    std::string& joined = arena_.strings.emplace_back(first.text);
    while (next_->kind == Token::kString) joined += next_++->text;
    return node(Expr::kString, first.where, joined);
  }

  const Expr* dict(TenonLocation where) {
    Exprs entries;
    while (!accept("}")) {
      entries.push_back(expression());
      expect(":");
      entries.push_back(expression());
      if (!accept(",") && !next_->is("}")) unexpected("',' or '}'");
    }
    return node(Expr::kDict, where, {}, std::move(entries));
  }

  Stmt& add(Suite& suite, Stmt::Kind kind) {
    Stmt& added = arena_.statements.emplace_back();
    added.kind = kind;
    added.where = next_->where;
    suite.push_back(&added);
    return added;
  }

  Suite suite() {
    const Nesting nesting(blocks_, next_->where);
    expect(":");
    Suite body;
    if (next_->kind != Token::kNewline) {
      simple_line(body);
      return body;
    }
    ++next_;
    expect(Token::kIndent, "an indented block");
    while (next_->kind != Token::kDedent) statement(body);
    ++next_;
    return body;
  }

  void statement(Suite& into) {
    if (next_->is("if")) return branch(into);
    if (next_->is("with")) return with_item(into);
    if (next_->is("@")) return definition(into);
    if (next_->is("def") || next_->is("class")) {
      add(into, Stmt::kPython).name = next_[1].text;
      return skip_compound();
    }
    if (!next_->is("for") && !next_->is("while")) return simple_line(into);
    Stmt& loop = add(into, next_->is("for") ? Stmt::kFor : Stmt::kWhile);
    ++next_;
    if (loop.kind == Stmt::kFor) {
      loop.target = expressions(kBitOr);
      expect("in");
    }
    loop.value = expression();
    loop.body = suite();
  }

  void branch(Suite& into) {
    Stmt& branch = add(into, Stmt::kIf);
    ++next_;
    branch.value = expression();
    branch.body = suite();
    branch.has_else = next_->is("else") || next_->is("elif");
    if (accept("else")) {
      branch.otherwise = suite();
    } else if (branch.has_else) {
      const Nesting nesting(blocks_, next_->where);
      this->branch(branch.otherwise);
    }
  }

  // `with a, b:` nests.
  void with_item(Suite& into) {
    Stmt& with = add(into, Stmt::kWith);
    ++next_;
    with.value = expression();
    if (accept("as")) with.target = binary(kBitOr);
    if (next_->is(",")) {
      const Nesting nesting(blocks_, next_->where);
      return with_item(with.body);
    }
    with.body = suite();
  }

  void definition(Suite& into) {
    ++next_;
    const Expr* decorator = expression();
    expect(Token::kNewline, "the end of the line");
    if (next_->is("@")) throw needs_python(next_->where, "a second decorator");
    Stmt& defined = add(into, next_->is("class") ? Stmt::kClass : Stmt::kFunction);
    if (!accept("class") && !accept("def")) unexpected("'def' or 'class'");
    defined.value = decorator;
    defined.name = expect(Token::kName, "a name");
    if (defined.kind == Stmt::kFunction || next_->is("(")) parameters(defined.otherwise);
    if (accept("->")) defined.annotation = expression();
    defined.body = suite();
  }

  void parameters(Suite& into) {
    expect("(");
    while (!accept(")")) {
      Stmt& parameter = add(into, Stmt::kAssign);
      parameter.target = name();
      if (accept(":")) parameter.annotation = expression();
      if (accept("=")) parameter.value = expression();
      if (!accept(",") && !next_->is(")")) unexpected("',' or ')'");
    }
  }

  void skip_compound() {
    // Only a line is sure to have an end.
    if (next_->kind == Token::kEnd || next_->kind == Token::kDedent) unexpected("'def' or 'class'");
    while (next_++->kind != Token::kNewline) {
    }
    if (next_->kind != Token::kIndent) return;
    int level = 0;
    do {
      level += next_->kind == Token::kIndent ? 1 : next_->kind == Token::kDedent ? -1 : 0;
      ++next_;
    } while (level > 0);
  }

  void simple_line(Suite& into) {
    do {
      simple(into);
    } while (accept(";") && next_->kind != Token::kNewline);
    expect(Token::kNewline, "the end of the line");
  }

  void simple(Suite& into) {
    if (accept("pass")) return;
    if (next_->is("import") || next_->is("from")) return imports(into);
    Stmt& added = add(into, Stmt::kExpression);
    if (accept("return")) {
      added.kind = Stmt::kReturn;
      if (next_->kind != Token::kNewline && !next_->is(";")) added.value = expressions();
    } else if (accept("assert")) {
      added.kind = Stmt::kAssert;
      added.value = expression();
      if (accept(",")) added.target = expression();
    } else if (next_->is("break") || next_->is("continue")) {
      added.kind = Stmt::kJump;
      added.name = next_++->text;
    } else {
      added.value = expressions();
      assignment(added);
      // Docstrings and `...` say nothing.
      const bool is_inert = added.value != nullptr &&
                            (added.value->kind == Expr::kString || added.value->text == "...");
      if (added.kind == Stmt::kExpression && is_inert) into.pop_back();
      // `a = b = value` assigns the first name, and then that to the others.
      while (added.kind == Stmt::kAssign && added.name.empty() &&
             added.target->kind == Expr::kName && accept("=")) {
        Stmt& other = add(into, Stmt::kAssign);
        other.target = std::exchange(added.value, expressions());
        other.value = added.target;
      }
    }
  }

  // Turns an expression statement into an assignment, if that is what follows.
  void assignment(Stmt& statement) {
    if (accept(":")) statement.annotation = expression();
    const bool assigns = next_->kind == Token::kSymbol && next_->text.ends_with('=');
    if (!assigns && statement.annotation == nullptr) return;
    statement.kind = Stmt::kAssign;
    statement.target = std::exchange(statement.value, nullptr);
    if (!assigns) return;
    statement.name = next_->text.substr(0, next_->text.size() - 1);
    ++next_;
    statement.value = expressions();
  }

  std::string dotted_name() {
    std::string path;
    while (next_->is(".") || next_->is("...") ||
           (next_->kind == Token::kName && (path.empty() || path.back() == '.'))) {
      path += next_++->text;
    }
    if (path.empty()) unexpected("a name");
    return path;
  }

  void imports(Suite& into) {
    const std::string prefix = accept("from") ? dotted_name() + "." : "";
    expect("import");
    if (accept("*")) return;
    const bool bracketed = accept("(");
    do {
      if (bracketed && next_->is(")")) break;
      Stmt& import = add(into, Stmt::kImport);
      import.name = next_->text;
      std::string path = dotted_name();
      if (accept("as")) {
        import.name = expect(Token::kName, "a name");
      } else {
        path = import.name;  // `import a.b` binds only a
      }
      import.value = node(Expr::kName, import.where, arena_.strings.emplace_back(prefix + path));
    } while (accept(","));
    if (bracketed) expect(")");
  }

  const Token* next_;
  SyntaxArena& arena_;
  int depth_ = 0;
  int blocks_ = 0;
};

}  // namespace

Suite parse_file(std::span<const Token> tokens, SyntaxArena& arena) {
  return Parser(tokens, arena).file();
}

const Expr& parse_expression(std::string_view text, TenonLocation where, SyntaxArena& arena) {
  try {
    std::vector<Token> tokens = tokenize(text, where.file, arena.strings);
    for (Token& token : tokens) token.where = where;
    return *Parser(tokens, arena).lone_expression();
  } catch (const Error& error) {
    throw Error(where, fmt::format("in this string: {}", error.what()));
  }
}

Error needs_python(TenonLocation where, std::string_view what) {
  return {where, fmt::format("{} would have to be executed, and tenon never runs Python; print the "
                             "module first, with print(module.script()), and pass that text",
                             what)};
}

void Nesting::check(size_t depth, TenonLocation where) {
  if (depth > kLimit) throw Error(where, fmt::format("this is nested more than {} deep", kLimit));
}

}  // namespace tenon::tvmscript
