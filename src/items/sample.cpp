#include "items/sample.hpp"

#include <algorithm>
#include <cctype>
#include <format>
#include <map>
#include <set>

#include "items/cells.hpp"
#include "items/list_syntax.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::items {
namespace {

constexpr std::size_t max_sample_lines = 30;
constexpr std::size_t max_sample_bytes = 64 << 10;

using Lines = std::vector<std::string_view>;

template <typename Predicate>
bool is_true_for_majority(const Lines& lines, Predicate predicate) {
  return 2 * static_cast<std::size_t>(std::ranges::count_if(lines, predicate)) > lines.size();
}

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_number(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

/// An item such as {GUID} or [::1] is not JSON.
bool has_json_prefix(std::string_view line) {
  if (!line.starts_with('{') && !line.starts_with('[')) return false;
  const std::string_view remaining = trim_whitespace(line.substr(1));
  if (remaining.empty() || remaining.starts_with('"')) return true;
  return line.starts_with('[') &&
         (remaining.starts_with('{') || remaining == "]" ||
          (remaining.contains(',') &&
           remaining.find_first_not_of("0123456789-, ]") == std::string_view::npos));
}

/// In a table that starts with an address, by contrast, numbers, addresses or labels follow.
bool is_hosts_line(std::string_view line) {
  std::string_view rest = trim_whitespace(line.substr(0, line.find('#')));
  const std::string_view address = take_word(rest);
  if (rest.empty() || !is_ip_address(address)) return false;
  if (address == "0.0.0.0" || address == "127.0.0.1" || address == "::" || address == "::1")
    return !is_number(rest) && !rest.starts_with(';');
  bool has_qualified_name = false;
  while (!rest.empty()) {
    const std::string_view word = take_word(rest);
    if (is_number(word) || is_ip_address(word) || !is_dns_name(word)) return false;
    has_qualified_name |= is_network_identifier(word);
  }
  return has_qualified_name;
}

/// Returns the digest of a line DIGEST:COUNT, and otherwise "".
std::string_view find_counted_digest(std::string_view line) {
  const std::string_view digest = line.substr(0, line.find(':'));
  return digest != line && resembles_digest(digest) && is_number(line.substr(digest.size() + 1))
             ? digest
             : "";
}

/// Returns whether `line` resembles "DIGEST file", "ADDRESS count" or "RANK domain". A person's
/// name or a street address does not.
bool has_spaced_columns(std::string_view line) {
  const std::string_view first = line.substr(0, line.find(' '));
  const std::string_view remaining = trim_whitespace(line.substr(first.size()));
  return !remaining.empty() &&
         (is_ip_address(first) ||
          (first.size() >= 32 &&
           first.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos) ||
          (is_number(first) && !remaining.contains(' ') &&
           remaining.find('.') < remaining.size() - 1));
}

/// Whether the first delimiter, if there is one, lies inside a URL's path or query.
bool is_only_in_url(std::string_view line, char delimiter) {
  const std::size_t offset = line.find(delimiter);
  if (offset == std::string_view::npos) return true;
  const std::string_view before = line.substr(0, offset);
  const std::string_view after = line.substr(offset);
  // In a table of URLs, the next cell is typically a label or a date.
  const std::string_view next = after.substr(1, after.find(delimiter, 1) - 1);
  const bool is_word = next.size() > 2 && std::ranges::all_of(next, [](unsigned char byte) {
                         return std::isalpha(byte) != 0 || byte == '_';
                       });
  if (is_word || (next.size() >= 10 && is_number(next.substr(0, 4)) && next[4] == '-'))
    return false;
  return before.contains("://") && line.find_first_of(" \t\"") == std::string_view::npos &&
         (before.find_first_of("?@#") != std::string_view::npos ||
          (after.find_first_of("/=") != std::string_view::npos && !after.contains("://")));
}

/// Returns whether `lines` resemble DIGEST:COUNT. In keys such as user:123, by contrast, the first
/// part is a word, or is repeated.
bool has_counts_after_colons(const Lines& lines) {
  std::set<std::string_view> names;
  for (const std::string_view line : lines) {
    const std::string_view name = line.substr(0, line.find(':'));
    if (name.size() == line.size() || !is_number(line.substr(name.size() + 1)) || is_number(name))
      continue;
    if (name.find_first_of("0123456789.@") != std::string_view::npos) names.insert(name);
  }
  return names.size() >= 2 && 4 * names.size() > 3 * lines.size();
}

bool has_only_decimal_commas(std::string_view line) {
  for (std::size_t offset = line.find(','); offset != std::string_view::npos;
       offset = line.find(',', offset + 1)) {
    if (offset == 0 || offset + 1 == line.size() || !is_digit(line[offset - 1]) ||
        !is_digit(line[offset + 1]))
      return false;
  }
  return true;
}

}  // namespace

std::optional<Sample> Sample::try_collect(std::string_view text, InputState input_state,
                                          const ReadOptions& options) {
  Sample sample(options);
  // Comment lines are not counted, so that the sample reaches the data after them.
  std::size_t count = 0;
  const bool is_complete = input_state == InputState::end || text.size() >= max_sample_bytes;
  for (text = text.substr(0, max_sample_bytes); !text.empty() && count < max_sample_lines;) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos && !is_complete) break;
    const std::string_view line = trim_whitespace(strip_bom(text.substr(0, end)));
    if (!line.empty() && (options.comment.empty() || !line.starts_with(options.comment))) {
      sample.lines_.push_back(line);
      const bool may_be_comment =
          line.starts_with('#') ||
          (!options.accepts_any_line && (line.starts_with("; ") || line.starts_with("! ")));
      count += may_be_comment ? 0 : 1;
    }
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  }
  // One line with a delimiter may be a table's header, which only the next can show.
  const bool is_conclusive =
      count > 1 ||
      (count == 1 && (options.accepts_any_line ||
                      sample.lines_.back().find_first_of(",;|") == std::string_view::npos));
  const bool is_sufficient = is_complete || count == max_sample_lines ||
                             (input_state == InputState::pause && is_conclusive);
  return is_sufficient ? std::optional(sample) : std::nullopt;
}

Format Sample::detect_column_format() const {
  if (lines_.empty()) return Format::csv;
  const std::string_view first = get_data_lines().front();
  // A log can start in the middle of a line.
  const auto is_json_object = [](std::string_view line) {
    return line.starts_with("{\"") && line.ends_with('}');
  };
  if (!has_json_prefix(first)) {
    const Lines later_lines(lines_.begin() + 1, lines_.end());
    return is_true_for_majority(later_lines, is_json_object) ? Format::jsonl : Format::csv;
  }
  return first.starts_with('{') ? Format::jsonl : Format::json;
}

Lines Sample::get_data_lines() const {
  Lines lines = lines_;
  std::erase_if(lines, [](std::string_view line) { return line.starts_with('#'); });
  return lines.empty() ? lines_ : lines;
}

Sample::SplitStats Sample::compute_split_stats(char delimiter) const {
  std::string joined;
  for (const std::string_view line : get_data_lines()) joined.append(line) += '\n';
  std::map<std::size_t, SplitStats> by_width;
  SplitStats best;
  std::size_t row_count = 0;
  std::vector<Cell> cells;
  for (std::string_view remaining = joined; !remaining.empty(); ++row_count) {
    const std::expected size = split_row(remaining, delimiter, cells);
    remaining.remove_prefix(size ? *size : remaining.find('\n') + 1);
    if (!size || cells.size() == 1) continue;
    SplitStats& split = by_width[cells.size()];
    if (split.consistent_row_count++ == 0) split.columns = format_cells(cells);
    if (split.consistent_row_count > best.consistent_row_count) best = split;
  }
  best.row_count = row_count;
  return best;
}

char Sample::detect_delimiter() const {
  const std::size_t tabs = compute_split_stats('\t').consistent_row_count;
  const std::size_t semicolons = compute_split_stats(';').consistent_row_count;
  const std::size_t commas = compute_split_stats(',').consistent_row_count;
  // Cell text seldom contains tabs, and often contains commas and semicolons.
  if (tabs != 0 && tabs >= std::max(semicolons, commas)) return '\t';
  if (semicolons > commas || (semicolons != 0 && 2 * semicolons >= commas &&
                              std::ranges::all_of(get_data_lines(), has_only_decimal_commas)))
    return ';';
  if (commas == 0) {
    const SplitStats bars = compute_split_stats('|');
    const bool has_bars = 2 * bars.consistent_row_count > bars.row_count;
    if (has_bars || is_true_for_majority(get_data_lines(), has_spaced_columns)) {
      throw Error(std::format(
          "The rows have no comma, semicolon or tab; split them with {}, or take each whole with "
          "{}",
          options_.format_option("delimiter", has_bars ? "|" : "space"),
          options_.format_option("delimiter", ",")));
    }
  }
  if (commas > semicolons || commas == 0) return ',';
  throw Error(std::format("The rows have both commas and semicolons; choose with {} or {}",
                          options_.format_option("delimiter", ","),
                          options_.format_option("delimiter", ";")));
}

/// Neither a list of hashtags nor a list of passwords with a stray #1 counts as having comments.
bool Sample::has_comments() const {
  const auto is_prose = [](std::string_view line) {
    return line == "#" || line.starts_with("# ") || line.starts_with("#\t") ||
           line.starts_with("##");
  };
  return std::ranges::any_of(lines_, is_prose) ||
         (lines_.front().starts_with('#') && !get_data_lines().front().starts_with('#'));
}

std::optional<std::string> Sample::format_table_advice() const {
  const Lines lines = get_data_lines();
  const std::string column_options = options_.format_option("column", "NAME") + " or " +
                                     options_.format_option("column", "NUMBER");
  for (const char delimiter : {'\t', ';', ',', '|'}) {
    const SplitStats split = compute_split_stats(delimiter);
    if (2 * split.consistent_row_count <= split.row_count ||
        (split.consistent_row_count < 2 && delimiter != '\t' && !options_.has_table_name) ||
        std::ranges::all_of(
            lines, [&](std::string_view line) { return is_only_in_url(line, delimiter); })) {
      continue;
    }
    return std::format(
        "a table with the columns {}; choose one with {}{}", split.columns, column_options,
        delimiter == '|' ? ", and give " + options_.format_option("delimiter", "|") : "");
  }
  if (is_true_for_majority(lines, has_spaced_columns)) {
    return std::format("a table with spaces between its columns; choose one with {} and {}",
                       options_.format_option("column", "NUMBER"),
                       options_.format_option("delimiter", "space"));
  }
  if (is_true_for_majority(lines, [](auto line) { return !find_counted_digest(line).empty(); }))
    return format_digest_advice(find_counted_digest(lines.front()).size());
  if (has_counts_after_colons(lines)) {
    return std::format(
        "a table with a number after each colon; take what is before it with {} and {}",
        options_.format_option("column", "1"), options_.format_option("delimiter", ":"));
  }
  if (is_true_for_majority(lines, [](std::string_view line) {
        return line.size() > 1 && line.starts_with('"') && line.ends_with('"');
      })) {
    return std::format("a table with quoted cells; read it with {}",
                       options_.format_option("format", "csv"));
  }
  return std::nullopt;
}

std::string Sample::format_digest_advice(std::size_t digit_count) const {
  if (digit_count % 2 != 0) {
    return std::format(
        "DIGEST:COUNT lines, but {} hex digits are not a whole digest; a range file omits the "
        "digits in its name, so put those before each line",
        digit_count);
  }
  const bool has_digest_type = options_.item_type == ItemType::hex || options_.encoding.is_hex();
  return std::format(
      "DIGEST:COUNT lines; take the digests with {} and {}{}",
      options_.format_option("column", "1"), options_.format_option("delimiter", ":"),
      has_digest_type ? "" : ", and use " + options_.format_type_option(ItemType::hex));
}

Lines Sample::get_list_items() const {
  Lines items;
  for (const std::string_view line : lines_) {
    if (const std::string_view item = strip_comment(line); !item.empty()) items.push_back(item);
  }
  return items;
}

bool Sample::is_name_list() const {
  return is_true_for_majority(get_list_items(), is_network_identifier);
}

std::optional<Format> Sample::detect_list_format() const {
  for (const std::string_view line : lines_) {
    if (const std::optional format = detect_rule_format(line)) return format;
  }
  if (is_true_for_majority(get_data_lines(), is_hosts_line)) return Format::hosts;
  return std::nullopt;
}

std::string Sample::format_list_advice(Format format) const {
  ReadOptions advised = options_;
  advised.format = format;
  // A command infers the type of a new filter from the format.
  std::optional<ItemType> type;
  if (!options_.is_for_command && has_rules(format) &&
      (accepts_free_text(options_.item_type) || !advised.has_compatible_item_type()))
    type = advised.get_implied_item_type();
  if (format == Format::list && accepts_free_text(options_.item_type)) {
    const Lines items = get_list_items();
    const auto is_dotted_name = [](std::string_view item) {
      return item.contains('.') && is_dns_name(item);
    };
    if (std::ranges::all_of(items, resembles_digest)) type = ItemType::hex;
    if (std::ranges::any_of(items, is_wildcard_name) || std::ranges::all_of(items, is_dotted_name))
      type = ItemType::hostname;
    if (std::ranges::any_of(items, is_cidr_range) || std::ranges::all_of(items, is_ip_address))
      type = ItemType::ip;
  }
  const std::string_view name = get_format_name(format);
  return std::format("{}; read it with {}{}{}",
                     format == Format::list    ? "a list with comments"
                     : format == Format::hosts ? "a hosts file"
                                               : std::format("{} rules", name),
                     options_.format_option("format", name),
                     type ? ", and use " + options_.format_type_option(*type) : "",
                     format == Format::list && type == ItemType::hostname
                         ? ", or the type domain to match subdomains too"
                         : "");
}

void Sample::require_list_format(Format format) const {
  const std::optional detected = detect_list_format();
  // An Adblock list may have the lines of a hosts file.
  if (!detected || detected == format || (format == Format::adblock && detected == Format::hosts))
    return;
  throw Error("The file looks like " + format_list_advice(*detected));
}

void Sample::require_plain_list() const {
  if (lines_.empty()) return;
  std::optional<std::string> advice;
  const std::string_view first = get_data_lines().front();
  if (detect_column_format() == Format::jsonl && first.ends_with('}') &&
      !first.contains("\"items\"")) {
    advice = "JSON Lines; choose a key with " + options_.format_option("column", "KEY");
  } else if (has_json_prefix(first)) {
    advice = std::format(
        "JSON; read an array with {} or JSON Lines with {}, and choose a key with {}",
        options_.format_option("format", "json"), options_.format_option("format", "jsonl"),
        options_.format_option("column", "KEY"));
  } else if (const std::optional format = detect_list_format()) {
    advice = format_list_advice(*format);
  } else if (is_name_list() && get_list_items() != lines_) {
    advice = format_list_advice(Format::list);
  } else {
    advice = format_table_advice();
    if (has_comments()) {
      advice = std::format("{} # comments; skip them with {}",
                           advice ? *advice + ". It also has" : "a list with",
                           options_.format_option("comment", "#"));
    }
  }
  if (advice)
    throw Error(std::format("The file looks like {}. To take every line as it is, give {}", *advice,
                            options_.format_option("format", "lines")));
}

}  // namespace bloomsrv::items
