# Turns one --help text of CLI11 into roff. `command` is how it is called, and `depth` counts its subcommands.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return "\\&" text
}

function print_entry(head, help,    words, value, rules) {
  sub(/^ +/, "", head)
  sub(/ +$/, "", head)
  if (match(head, / (REQUIRED|Needs:|Excludes:).*/)) {
    rules = tolower(substr(head, RSTART + 1))
    head = substr(head, 1, RSTART - 1)
    gsub(/:/, "", rules)
  }
  split(head, words, " ")
  value = substr(head, length(words[1]) + 1)
  gsub(/,/, ", ", words[1])
  sub(/:U?(INT|FLOAT) in /, " in ", value)
  sub(/=/, ", by default ", value)
  printf ".TP\n\\fB%s\\fR\\fI%s\\fR%s\n", escaped(words[1]), escaped(value), rules ? escaped(" (" rules ")") : ""
  sub(/^ +/, "", help)
  print escaped(help)
}

# An entry's help starts in column 31, or on the next line if that is taken.
entry != "" {
  is_continued = /^   /
  print_entry(is_continued ? entry : substr(entry, 1, 30), is_continued ? $0 : substr(entry, 31))
  entry = ""
  if (is_continued) {
    next
  }
}
NR == 1 {
  if (depth) {
    printf ".SS \"%s\"\n%s.\n", escaped(command), escaped($0)
  } else {
    print ".SH OPTIONS"
  }
  next
}
/^Usage: / {
  printf ".PP\n\\fB%s\\fR%s\n", escaped(command), escaped(substr($0, length("Usage: " command) + 1))
  next
}
/^[A-Z][a-z]+:$/ { section = $0; next }
/^$/ { next }
/^[^ ]/ { printf ".PP\n%s\n", escaped($0); next }
section == "Subcommands:" { has_subcommands = 1; next }
depth && /^  -h,--help/ { next }
{ entry = $0 }
END {
  if (entry != "") {
    print_entry(substr(entry, 1, 30), substr(entry, 31))
  }
  if (has_subcommands && !depth) {
    print ".SH SUBCOMMANDS"
  }
}
