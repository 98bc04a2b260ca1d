// Reads the text of a module with one kernel.
#include <algorithm>
#include <charconv>
#include <optional>

#include "ptx/code.hpp"

namespace sim::ptx {
namespace {

constexpr std::string_view blanks = " \t\r\n";

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.size(), text.find_first_of(separators));
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + 1));
  }
  return words;
}

/// "-12", "0x1f", or the bits of a float as in "0f3F800000".
std::optional<std::uint64_t> literal(std::string_view word) {
  const bool is_negative = !word.empty() && word[0] == '-';
  word.remove_prefix(is_negative ? 1 : 0);
  const bool is_hex =
      word.size() > 2 && word[0] == '0' && std::string_view("xfd").find(word[1]) != std::string_view::npos;
  word.remove_prefix(is_hex ? 2 : 0);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, is_hex ? 16 : 10);
  if (error != std::errc{} || end != word.data() + word.size()) return std::nullopt;
  return is_negative ? 0 - value : value;
}

std::size_t bytes_of(std::string_view type) {
  return type == "pred" ? 0 : literal(type.substr(type.find_first_of("123468"))).value_or(0) / 8;
}

class parser {
 public:
  code read(std::string_view text) {
    constant(all_lanes, 0);  // at the place `always`
    const std::size_t entry = text.find(".entry"), body = text.find('{', entry);
    if (body == std::string_view::npos) throw unreadable("the module has no kernel");
    read_head(split(text.substr(0, body), " \t\r\n()[];,"));
    for (std::string_view statement : split(text.substr(body), ";")) {
      statement = past_labels(statement);
      if (!statement.empty()) statement[0] == '.' ? declare(statement) : add_instruction(statement);
    }
    for (const auto& [at, label] : branches_) {
      if (labels_.count(label) == 0) throw unreadable("there is no label " + std::string(label));
      made_.instructions[at].number = static_cast<std::int64_t>(labels_[label]);
    }
    made_.instructions.emplace_back().kind = instruction::flow::end;
    for (const auto& [label, at] : labels_) made_.instructions[at].is_label = true;
    return std::move(made_);
  }

 private:
  struct named_register {
    place at;
    std::size_t bytes;
  };

  void read_head(const std::vector<std::string_view>& words) {
    for (std::size_t i = 0; i + 1 < words.size(); ++i) {
      if (words[i] == ".target") made_.target = static_cast<int>(literal(words[i + 1].substr(3)).value_or(0));
      if (words[i] == ".entry") made_.entry = words[i + 1];
      if (words[i] != ".b8" || i + 2 >= words.size()) continue;
      const bool is_parameter = !made_.entry.empty();
      add_variable(words[i + 1], literal(words[i + 2]).value_or(0), is_parameter);
    }
  }

  void add_variable(std::string_view name, std::size_t bytes, bool is_parameter) {
    std::size_t& size = is_parameter ? made_.parameter_bytes : made_.shared_bytes;
    size = (size + 127) / 128 * 128;
    variables_[name] = (is_parameter ? 0 : shared_memory::base) + size;
    size += bytes;
  }

  /// Braces only open and close scopes here, and registers of one name in two scopes may be one.
  std::string_view past_labels(std::string_view statement) {
    for (;;) {
      statement.remove_prefix(std::min(statement.size(), statement.find_first_not_of(" \t\r\n{}")));
      const std::size_t end = statement.find_first_of(" \t\r\n:");
      if (end == std::string_view::npos || statement[end] != ':') return stripped(statement);
      labels_[statement.substr(0, end)] = made_.instructions.size();
      statement.remove_prefix(end + 1);
    }
  }

  void declare(std::string_view statement) {
    const std::vector<std::string_view> words = split(statement, " \t\r\n,[]");
    if (words[0] == ".pragma") return;
    if (words[0] == ".shared" && words.size() == 6)
      return add_variable(words[4], literal(words[5]).value_or(0), false);
    if (words[0] != ".reg" || words.size() < 3) throw unreadable("cannot read " + std::string(statement));
    for (std::size_t i = 2; i < words.size(); ++i)
      register_bytes_[words[i].substr(0, words[i].find('<'))] = bytes_of(words[1].substr(1));
  }

  /// It holds garbage until it is written.
  place new_place(std::size_t bytes) {
    const auto at = static_cast<place>(made_.initial_file.size());
    made_.initial_file.resize(at + (bytes == 0 ? 8 : warp_size * std::max<std::size_t>(bytes, 4)),
                              std::byte{0xff});
    return at;
  }

  place constant(std::uint64_t value, std::size_t bytes) {
    bytes = bytes == 0 || bytes == 8 ? bytes : 4;
    const auto [known, is_new] = constants_.try_emplace({value, bytes}, 0);
    if (!is_new) return known->second;
    known->second = new_place(bytes);
    if (bytes == 0) value = value != 0 ? all_lanes : 0;
    for (std::size_t lane = 0; lane < (bytes == 0 ? 1 : warp_size); ++lane)
      std::memcpy(&made_.initial_file[known->second + lane * bytes], &value, std::max<std::size_t>(bytes, 4));
    return known->second;
  }

  named_register register_named(std::string_view name) {
    if (const auto known = registers_.find(name); known != registers_.end()) return known->second;
    const bool is_special =
        name == "%tid.x" || name == "%ntid.x" || name == "%ctaid.x" || name == "%nctaid.x";
    const auto family = register_bytes_.find(name.substr(0, name.find_last_not_of("0123456789") + 1));
    if (!is_special && family == register_bytes_.end())
      throw unreadable("there is no register " + std::string(name));
    const std::size_t bytes = is_special ? 4 : family->second;
    const named_register made = registers_[name] = {new_place(bytes), bytes};
    if (is_special) made_.special_registers[std::string(name)] = made.at;
    return made;
  }

  /// A constant is as wide as the instruction's type, except in an address, a count of bits or a product's
  /// sum.
  static std::size_t constant_bytes(const spelling& spelt, std::size_t position) {
    const std::string_view name = spelt.parts[0];
    const bool counts_bits =
        (name == "shl" || name == "shr" || name == "bfe" || name == "shf") && position >= 2;
    if (counts_bits || name == "wmma" || name == "bar") return 4;
    if (name == "selp" && position == 3) return 0;
    return bytes_of(spelt.type()) * (spelt.has("wide") && position == 3 ? 2 : 1);
  }

  void add_operand(std::string_view word, spelling& spelt, instruction& made) {
    const bool is_address = word[0] == '[';
    if (is_address) {
      word = word.substr(1, word.size() - 2);
      if (const std::size_t plus = word.find('+'); plus != std::string_view::npos) {
        made.number = static_cast<std::int64_t>(literal(word.substr(plus + 1)).value_or(0));
        word = word.substr(0, plus);
      }
    }
    const std::optional<std::uint64_t> value = variables_.count(word) > 0 ? variables_[word] : literal(word);
    const named_register found =
        value ? named_register{constant(*value, is_address ? 8 : constant_bytes(spelt, made.operands.size())),
                               0}
              : register_named(word);
    if (is_address && !value && found.bytes != 8) throw unreadable("an address has 64 bits");
    made.operands.push_back(found.at);
    spelt.operand_bytes.push_back(found.bytes);
  }

  void add_instruction(std::string_view statement) {
    std::vector<std::string_view> words = split(statement, " \t\r\n,{}");
    instruction made;
    if (words[0][0] == '@') {
      made.inverts_guard = words[0][1] == '!' ? all_lanes : 0;
      made.guard = register_named(words[0].substr(words[0][1] == '!' ? 2 : 1)).at;
      words.erase(words.begin());
    }
    spelling spelt{split(words.at(0), "."), {}, statement.find('{') < statement.find(',')};
    const std::string_view name = spelt.parts[0];
    if (name == "bra") {
      made.kind = instruction::flow::branch;
      branches_.emplace_back(made_.instructions.size(), words.at(1));
    } else if (name == "ret" || name == "exit") {
      made.kind = instruction::flow::end;
    } else if (words[0] == "bar.sync" && words.size() == 2 && words[1] == "0") {
      made.kind = instruction::flow::barrier;
    } else {
      for (std::size_t i = 1; i < words.size(); ++i) add_operand(words[i], spelt, made);
      for (const auto decode : {decode_arithmetic, decode_conversion, decode_access, decode_collective})
        decode(spelt, made);
      if (made.run == nullptr) throw unreadable("the instruction " + std::string(words[0]) + " is not known");
    }
    made_.instructions.push_back(std::move(made));
  }

  code made_;
  std::map<std::string_view, std::size_t> register_bytes_, labels_;
  std::map<std::string_view, named_register> registers_;
  std::map<std::string_view, std::uint64_t> variables_;
  std::map<std::pair<std::uint64_t, std::size_t>, place> constants_;
  std::vector<std::pair<std::size_t, std::string_view>> branches_;
};

}  // namespace

bool spelling::has(std::string_view part) const {
  return std::find(parts.begin(), parts.end(), part) != parts.end();
}

code parse(std::string_view text) { return parser().read(text); }

}  // namespace sim::ptx
