# A side effect of a shell step or, with no argument, a hook that is at work before each write.
# The effect's name ends with its number of ticks.
effect=${1:-$(grep -o 'effect-[a-z0-9-]*\.txt' | head -n 1)}
effect=${effect%.txt}
ticks=${effect##*-}
while [ "${ticks:-0}" -gt 0 ]; do
    echo "{\"event\": \"tick\", \"effect\": \"$effect\", \"by\": \"$$\"}" >>"$(dirname "$0")/journal.jsonl"
    sleep 0.2
    ticks=$((ticks - 1))
done
[ -n "${1:-}" ] || echo '{"permission": "allow"}'
