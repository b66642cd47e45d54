#!/usr/bin/env bash
# cargo-zigbuild drops Rust's list of exports unless it comes as a plain file. Without that list a DLL exports every
# function, and Windows allows only 65,535.
for arg; do
  [[ $arg == -Wl,*/list.def ]] && arg=${arg#-Wl,}
  args+=("$arg")
done
exec "$CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER" "${args[@]}"
