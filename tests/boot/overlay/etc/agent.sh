#!/bin/bash
# Runs commands from the second serial port. In: a script in base64. Out: its status, then its output in base64.
exec <>/dev/ttyS1 >&0
stty raw -echo
echo ready
while read -r script; do
    base64 --decode <<<"$script" >/run/agent.script
    rm -f /run/agent.output
    bash -e /run/agent.script </dev/null &>/run/agent.output
    echo "$? $(base64 --wrap=0 /run/agent.output)"
done
