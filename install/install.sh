#!/bin/sh
# Puts waystation in ~/.local/bin, then runs `waystation setup` and `waystation doctor`.
# It takes the program that lies beside it, as in a release, and otherwise builds one.
set -eu

usage="usage: install.sh [--dry-run] [--uninstall]"
command=install
dry_run=
for argument; do
    case $argument in
        --dry-run) dry_run=--dry-run ;;
        --uninstall) command=uninstall ;;
        -h | --help) echo "$usage"; exit 0 ;;
        *) echo "$usage" >&2; exit 2 ;;
    esac
done

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
program=$here/waystation
installed=$HOME/.local/bin/waystation

if [ "$command" = uninstall ]; then
    if [ -x "$installed" ]; then
        program=$installed
    elif [ ! -f "$program" ]; then
        printf '%s is not there. If waystation is elsewhere, run: waystation uninstall\n' "$installed"
        exit 0
    fi
elif [ ! -f "$program" ]; then
    if [ ! -f "$here/../Cargo.toml" ] || ! command -v cargo >/dev/null; then
        printf 'error: %s is not there, and building it needs the source and cargo (https://rustup.rs)\n' "$program" >&2
        exit 1
    fi
    if [ -n "$dry_run" ]; then
        printf 'Would build waystation, put it at %s, and run its setup and doctor.\n' "$installed"
        exit 0
    fi
    target=${CARGO_TARGET_DIR:-$here/../target}
    cargo build --release --locked --manifest-path "$here/../Cargo.toml" --target-dir "$target" || exit 1
    program=$target/release/waystation
fi

exec "$program" "$command" $dry_run
