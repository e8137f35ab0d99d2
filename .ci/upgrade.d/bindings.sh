# The programs in the released C, Java and Python guides, and the C example pair, against the
# working tree's bindings. Building those from nothing is slow, so that is left to .ci/bindings.

python=$root/target/bindings-dev/python/bin/python
if [[ ! -x $python ]]; then
    echo "the C, Java and Python examples, since the bindings are not built; run .ci/bindings first" |
        tee -a "$scratch/not-checked"
    return
fi
"$root/bindings/build" dev
# The released tests look for the command in their own tree.
ln -s "$root/target" "$source/target"
"$python" -m pytest -q -p no:cacheprovider "$source"/bindings/tests/test_{guides,c}.py \
    -k 'test_guides or the_example'
