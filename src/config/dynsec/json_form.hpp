// The JSON that dynamic security's file and its commands have in common.
#pragma once
#include <expected>
#include <nlohmann/json.hpp>
#include <span>

#include "base/json.hpp"
#include "config/dynsec/data.hpp"

namespace ternmq::config::dynsec {

// An error is the offset at which the text stops being JSON, or is nested deeper or wider than any valid input.
[[nodiscard]] std::expected<Json, std::size_t> parse_json(std::string_view text);

// Mosquitto ignores the case of keys and of the names of commands and types.
[[nodiscard]] bool is_same_word(std::string_view one, std::string_view other);
// The place of `word` in `words`.
[[nodiscard]] std::optional<std::size_t> find_word(std::span<const std::string_view> words, const std::string* word);

// These return nothing for a member that is missing or has another type, and for a value that is no object.
[[nodiscard]] const Json* member(const Json& object, std::string_view key);
[[nodiscard]] const std::string* text_in(const Json& object, std::string_view key);
[[nodiscard]] std::optional<bool> flag_in(const Json& object, std::string_view key);
[[nodiscard]] std::optional<std::int64_t> number_in(const Json& object, std::string_view key);
[[nodiscard]] bool has_list(const Json& object, std::string_view key);
[[nodiscard]] std::span<const Json> list_in(const Json& object, std::string_view key);
[[nodiscard]] int priority_in(const Json& object, int otherwise = Link::no_priority);

// Keeps the texts that the object does not have.
void read_texts(const Json& object, Texts& texts);
// Leaves out the incomplete ones and the repeats.
[[nodiscard]] std::vector<Acl> read_acls(const Json& role);
void sort_acls(std::vector<Acl>& acls);
// Does nothing if it has that name already.
void add_link(Links& links, Link link);

// Each group's clients, by name, with the priority that the group has for them.
[[nodiscard]] ByName<Links> members_by_group(const Data& data);

[[nodiscard]] Json json_of(const Links& links, const char* key);
// Without its password and its groups.
[[nodiscard]] Json json_of(const std::string& name, const Client& client);
[[nodiscard]] Json json_of(const std::string& name, const Group& group, const Links& members);
[[nodiscard]] Json json_of(const std::string& name, const Role& role);

}  // namespace ternmq::config::dynsec
