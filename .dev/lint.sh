# shellcheck shell=bash
# Runs every linter, also after one has failed.

# Prints the files given, or else all of the project's, each followed by a zero byte.
list_files() {
  local file
  if (($# == 0)); then
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard --deduplicate
  fi
  for file in "$@"; do
    [[ -f $file ]] || die "$file is not a file"
    realpath --zero --relative-to="$ROOT" -- "$file"
  done
}

# check NAME COMMAND...: adds NAME to the caller's `failed`.
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

run_linters() {
  local file files native=() shell=() python=() typed=() failed=()
  mapfile -d '' files < <(list_files "$@")
  wait $!
  cd "$ROOT" || exit
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case $file in
      *.c | *.h | *.cpp | *.hpp | *.cu | *.cuh) native+=("$file") ;;
      *.py)
        python+=("$file")
        [[ $file == tests/* && $file != tests/@(docs|peers|onnx/architectures)/* &&
          $file != */slowest_kernels.py ]] || typed+=("$file")
        ;;
      *.sh) shell+=("$file") ;;
      *) ! grep -qIE '^#!.*\b(ba)?sh$' <(head -n 1 "$file") || shell+=("$file") ;;
    esac
  done
  ((${#native[@]} + ${#shell[@]} + ${#python[@]} > 0)) || die "no linter takes any of these files"

  if ((${#shell[@]} > 0)); then
    check shellcheck shellcheck --external-sources "${shell[@]}"
  fi
  if ((${#python[@]} > 0)); then
    check "ruff check" ruff check --quiet "${python[@]}"
    check "ruff format" ruff format --quiet --diff "${python[@]}"
  fi
  if ((${#typed[@]} > 0)); then
    check mypy mypy --strict "${typed[@]}"
  fi
  if ((${#native[@]} > 0)); then
    check clang-format clang-format --dry-run --Werror "${native[@]}"
    configure_release
    build_in "$ROOT/build" build.ninja
    check clang-tidy python .dev/tidy.py --build build --cache "$CACHE/tidy" "${native[@]}"
  fi
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
  say "lint passed"
}
