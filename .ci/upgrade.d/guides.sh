# The shell commands in the released README and guides, run with the working tree's programs. The
# released test of the guides drives them, since it knows which files each guide expects.

tests=$source/crates/keyfade/tests/interop
sed -i -E '/^mod (guides|support);/!{/^mod /d}' "$tests/main.rs"
link_flags keyfade_net rustix tempfile tokio >flags
CARGO_MANIFEST_DIR=$source/crates/keyfade CARGO_BIN_EXE_keyfade=$new \
    rustc --test "$tests/main.rs" --edition 2024 --allow unused -o guides @flags
./guides | tee results
grep -q 'test result: ok. [1-9]' results
