# shellcheck shell=bash
# What the scripts in .ci/ and tests/guest/ share. Sourcing it moves to the top of the checkout.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

# Downloads live outside the source tree, so that every checkout shares them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/perfscope
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# The importer of Chrome's performance panel, which .ci/reports installs.
export PERFSCOPE_TEST_TRACE_ENGINE=$cache/npm/node_modules/@paulirish/trace_engine

# Cargo's options that select the crates which are published.
# shellcheck disable=SC2034 # the scripts use it
select_published=(--workspace --exclude perfscope-workspace --exclude pipeline)

# features_of CHECKOUT: perfscope's features there, one to a line. Those with a digit are left out: the older
# criterions share one implementation with the newest, and are slow to build.
features_of() {
    sed -n '/^\[features\]/,/^\[/s/^\([a-z_-]*\) = .*/\1/p' "$1/perfscope/Cargo.toml" | grep -vx default
}

# oldest_rust SECTION: the `rust-version` in this section of the workspace's manifest, in full.
oldest_rust() {
    sed -n "/^\[$1\]/,/^\[/"'s/^rust-version = "\(.*\)"$/\1.0/p' Cargo.toml
}

say() {
    printf '\n== %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# apt_get ARGUMENT...: as root, asking nothing, and waiting for any other installation to end.
apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >&2
}

# need_packages PACKAGE...: installs these Debian packages, unless all of them are there.
need_packages() {
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
    if ((installed < $#)); then
        say "Installing $*"
        apt_get update
        apt_get install "$@"
    fi
}

# has_targets RUSTC TARGET...: whether this compiler has the standard library of every target.
has_targets() {
    local rustc=$1 triple
    shift
    for triple; do
        [[ -d $("$rustc" --print target-libdir --target "$triple") ]] || return 1
    done
}

# use_rust VERSION TARGET...: puts this Rust, able to build for these targets, first
# on PATH. conda-forge is preferred because it works where rustup's servers are out of reach.
use_rust() {
    local version=$1
    shift
    local prefix=$cache/rust-$version action=create triple packages=("rust=$version")
    if have micromamba; then
        [[ -x $prefix/bin/rustc ]] && action=install
        if [[ $action == create ]] || ! has_targets "$prefix/bin/rustc" "$@"; then
            say "Installing Rust $version in $prefix"
            for triple; do packages+=("rust-std-$triple=$version"); done
            micromamba "$action" --yes --quiet --prefix "$prefix" -c conda-forge "${packages[@]}" >&2
        fi
    else
        rustup toolchain install "$version" --profile minimal -c clippy "${@/#/--target=}" >&2
        prefix=$(rustc "+$version" --print sysroot)
    fi
    PATH=$prefix/bin:$PATH
}

# use_arm64_rust: sets cargo up to build for arm64 Linux, with the current Rust if that can.
use_arm64_rust() {
    if [[ $(uname -m) != aarch64 ]]; then
        need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    fi
    has_targets rustc aarch64-unknown-linux-gnu || use_rust "$(oldest_rust package)" aarch64-unknown-linux-gnu
}

# Sets `scratch` to a directory outside the checkout, which is removed when the script ends.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# ran_a_test LOG: cargo test also succeeds when its filter matches nothing.
ran_a_test() {
    grep -q 'test result: .* [1-9][0-9]* passed' "$1"
}

# best_of_each UNIT: from lines of a name and a time, each name's least in that unit, and over the first's.
best_of_each() {
    awk -v unit="$1" '!($1 in best) { order[++count] = $1; best[$1] = $2 }
        $2 < best[$1] { best[$1] = $2 }
        END {
            for (at = 1; at <= count; at++)
                printf "%-42s %7d %6.2f\n", order[at], best[order[at]] / unit, best[order[at]] / best[order[1]]
        }'
}

# new_crate NAME EDITION: a user's crate in the scratch directory, with dependencies from stdin.
new_crate() {
    mkdir -p "$scratch/$1/src"
    printf '[package]\nname = "%s"\nedition = "%s"\n\n[dependencies]\n%s\n' "$1" "$2" "$(cat)" \
        >"$scratch/$1/Cargo.toml"
    # The versions that the other checks have downloaded and tested.
    cp Cargo.lock "$scratch/$1/"
}

# in_crate NAME COMMAND...: these crates share a target directory, so their dependencies build once.
in_crate() {
    (cd "$scratch/$1" && CARGO_TARGET_DIR=$target/outside CARGO_PROFILE_DEV_DEBUG=false "${@:2}")
}

# dependencies_of NAME: the name and version of each crate that is built for this one.
dependencies_of() {
    in_crate "$1" cargo tree --quiet --prefix none --edges no-dev --format '{p}' |
        sed 1d | cut -d ' ' -f 1,2 | sort -u
}

# interface CHECKOUT FEATURE...: each public declaration and trait implementation of perfscope with
# just these features, as rustdoc shows it, after the name of its page.
interface() {
    local pages=$target/outside/doc/perfscope features=
    (($# == 1)) || features=$(printf '"%s",' "${@:2}")
    new_crate reader 2024 <<<"perfscope = { path = \"$1/perfscope\", default-features = false, features = [$features] }"
    touch "$scratch/reader/src/lib.rs"
    rm -rf "$target/outside/doc"
    in_crate reader cargo doc --quiet -p perfscope --lib --no-deps
    ! grep -rl 'id="reexports"' "$pages" >&2 || die "rustdoc lists a re-export there, instead of inlining it"
    (cd "$pages" && find . -name '*.html' -exec perl "$root/.ci/declarations.pl" {} +) | sort -u
}

# fetch_crate NAME VERSION DIRECTORY: a copy of a crate from the registry, which depends on perfscope.
fetch_crate() {
    new_crate fetch 2024 <<<"$1 = { version = \"=$2\", default-features = false }"
    touch "$scratch/fetch/src/lib.rs"
    (cd "$scratch/fetch" && cargo vendor --quiet --respect-source-config --versioned-dirs >/dev/null)
    mv "$scratch/fetch/vendor/$1-$2" "$3"
    printf '[dependencies.perfscope]\npath = "%s"\n' "$root/perfscope" >>"$3/Cargo.toml"
}

# mark_crate DIRECTORY: puts the attribute on each top-level item that takes it, keeping the line
# numbers. Test code is left, since clippy forgets the `cfg(test)` of an item with any attribute macro.
mark_crate() {
    local item='(pub(\([a-z]+\))? )?(async )?(unsafe )?(fn |impl\b|trait |mod \w+ \{)'
    find "$1/src" -name '*.rs' -exec \
        sed -i -E -e '/^#\[cfg\(test\)\]/{n;b}' -e "s/^$item/#[perfscope::counted] &/" {} +
}

# Linux's event tables are GPL-2.0 and no part of this project, so use a copy that lies nearby.
find_event_tables() {
    local tables
    if [[ -z ${PERFSCOPE_TEST_PMU_EVENTS:-} ]]; then
        for tables in ../{,*/,*/metrics/,*/tools/perf/}pmu-events{/arch,}; do
            if [[ -f $tables/x86/mapfile.csv ]]; then
                PERFSCOPE_TEST_PMU_EVENTS=$(realpath "$tables")
                export PERFSCOPE_TEST_PMU_EVENTS
                break
            fi
        done
    fi
    say "Event tables: ${PERFSCOPE_TEST_PMU_EVENTS:-none found, so the tests over them are skipped}"
}
