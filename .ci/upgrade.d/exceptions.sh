# The deliberate breaks, as edits to the released documentation before its programs are run. Each
# must be the upgrade step that CHANGELOG.md gives for it.

# replace FILE OLD NEW
replace() {
    local text
    text=$(<"$1")
    [[ $text == *"$2"* ]] || { echo "the released $1 does not contain: $2" >&2; exit 1; }
    printf '%s\n' "${text//"$2"/"$3"}" >"$1"
    echo "Exception in $1: $2 -> $3"
}
