#!/usr/bin/env bash
# install.sh head|worker [EXTRA]: `ray up` runs this on each node, to install raysweep under ~/.raysweep.
set -euo pipefail
cd ~/.raysweep

# Nodes may share a home folder. They then take turns, and only the first installs: a second install would
# pull files from under a running sweep.
exec 9> install.lock
flock 9

fingerprint() {
    find source versions.txt -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum
}

[ -x venv/bin/pip ] || "$PYTHON" -m venv venv
if [ "$1" = head ]; then
    venv/bin/pip install --quiet --constraint source/constraints.txt "./source${2:+[$2]}"
    # A worker may start hours later, and must get these versions all the same.
    venv/bin/pip list --format=freeze --exclude raysweep --exclude pip > versions.txt
elif ! fingerprint | cmp --silent - venv/installed; then
    venv/bin/pip install --quiet --constraint versions.txt ./source
fi
fingerprint > venv/installed

# Ray's shells read ~/.bashrc. Only these two commands go on the PATH, so `python` stays the account's own.
mkdir -p bin
ln -sf ../venv/bin/ray ../venv/bin/raysweep bin/
line='export PATH="$HOME/.raysweep/bin:$PATH"'
grep --quiet --no-messages --fixed-strings --line-regexp "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
