# The Rust examples in the released crates' documentation and in the GPU guide, linked with the
# working tree's libraries. They share one Markdown file, so that rustdoc builds one program.

for crate in "$source"/crates/keyfade-*; do
    name=${crate##*/}
    if grep -qF '#![doc(hidden)]' "$crate/src/lib.rs"; then
        echo "$name is internal, so its interface is not promised."
        continue
    fi
    (cd "$source" && find "crates/$name/src" -name '*.rs' -exec awk '
        !sub(/^ *\/\/[\/!] ?/, "") { next }
        /^```/ && !inside { print "\n# " FILENAME "\n" }
        /^```/ || inside { print }
        /^```/ { inside = !inside }' {} +) >>examples.md
done

# This one is an excerpt and needs a GPU, so it is only compiled.
cat >>examples.md <<RUST

# docs/gpu.md

\`\`\`no_run
fn example(
    public: keyfade_lattice::PublicKey,
    user_key: keyfade_lattice::UserKey,
    identities: Vec<&str>,
    ciphertexts: Vec<Vec<u8>>,
) -> Result<(), Box<dyn std::error::Error>> {
$(sed -n '/^```rust/,/^```$/{/^```/!p}' "$source/docs/gpu.md")
    Ok(())
}
\`\`\`
RUST

link_flags tempfile tokio $(grep -oE '\bkeyfade_[a-z]+' examples.md | sort -u) >flags
rustdoc --test examples.md --edition 2024 @flags | tee results
grep -q 'test result: ok. [1-9]' results
