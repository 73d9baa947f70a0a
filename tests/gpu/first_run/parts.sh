# shellcheck shell=bash
# The checks of each part, the most telling first.

# The start of the mangled name of every kernel of ours, and of none of NVIDIA's.
OUR_KERNELS='^_ZN(2pb|3gpu|3mlp)'

gpu_answers() {
  begin_part machine
  stage bundle
  $EMULATED || timeout 20 nvidia-smi >"$(path_of nvidia-smi).log" 2>&1
  check doctor "${IN_STAGE[@]}" "$STAGE/bin/plugbench" doctor
  finish_checks
  say "$(sed 's/^/    /' "$(path_of doctor).log")"
  grep -q 'takes cuda' "$(path_of doctor).log" && return
  say "FAILED: no GPU answers; the lines above give the reason"
  return 1
}

# run_and_expect OUT PATTERNS COMMAND...: each line of PATTERNS is a file in OUT, a space, and an
# expression that it must match. No case may be other than verified.
run_and_expect() {
  local file pattern
  "${@:3}" --out "$1" || return
  while read -r file pattern; do
    grep -rqE --include="$file" -- "$pattern" "$1" || { echo "no $file has $pattern" && return 1; }
  done <<<'results.json "verified": ?true'"${2:+$'\n'}$2"
  ! grep -E '"verified": ?(false|null)' "$1/results.json"
}
export -f run_and_expect

# check_program NAME COMMAND KEYS [PATTERNS]: plugbench COMMAND on an experiment with these keys.
check_program() {
  check "$1" run_and_expect "$(path_of "$1")" "${4:-}" \
    "${IN_STAGE[@]}" "$STAGE/bin/plugbench" "$2" "$(experiment "$1" "$3")"
}

# check_tests PROGRAM FILTER: each of its cases that match, as a check of its own.
check_tests() {
  local program=$STAGE/tests/bin/$1 name names
  mapfile -t names < <("${IN_STAGE[@]}" "$program" --list-test-cases "--test-case=$2" | grep '^[a-z]')
  ((${#names[@]} > 0)) || say "FAILED: $1 lists no test like '$2'"
  for name in "${names[@]}"; do
    check "$name" "${IN_STAGE[@]}" "$program" "--test-case=$name"
  done
}

# has_tool NAME: says so where it cannot be used.
has_tool() {
  if $EMULATED; then
    say "left out: $1, which cannot run on the emulator"
  elif ! command -v "$1" >/dev/null; then
    say "left out: $1, which is not installed"
  else
    return 0
  fi
  return 1
}

brief_measure() {
  echo "measure: {repeats: 1, evaluate: false, $(sized 'steps: 20' 'warmup_steps: 0, steps: 1')}"
}

# check_workloads FIRST LAST: each in those of its precisions, counted from 1.
check_workloads() {
  local workload precision
  for workload in "${WORKLOADS[@]}"; do
    for precision in $(precisions_of "$workload" | cut -d ' ' -f "$1-$2"); do
      check_program "$workload in $precision is ok and verified" run \
        "$(model_of "$workload" "$(sized full small)"), precision: $precision, $(brief_measure)"
    done
  done
}

check_correctness() {
  local size tool program
  size=$(sized full small)
  check_workloads 1 1
  # The emulated tests run the op table, which would double the length of a rehearsal.
  check_tests gpu_test "$(sized '*' 'three updates*,graph replay gives*,every candidate*,tuned*')"
  check_tests gpu_mlp_test "$(sized '*' '*agree in fp16')"

  # Each step checks that it was given its own batch, while the other checks compete for the GPU.
  check_program "the upload ring delivers every batch under load" run \
    "$(model_of conv1d "$size"), sweep: {pipeline.mode: [direct, prefetch]}, trace: true,
     measure: {repeats: 1, warmup_steps: 1, steps: $(sized 3000 12)}" \
    'results.json "wrong_batches": ?0(\.0)?\b
trace.json "upload"
trace.json "conv"'
  check_program "profile times each layer" profile \
    "model: {type: fcn, hidden: $(sized '[2048, 4096, 1024]' '[8]')}, batch_size: $(sized 1024 2),
     measure: {repeats: 1, seconds: $(sized 1 0.05)}" \
    'results.json "flops_per_second": ?[0-9]'
  check_program "NVML gives the link, the limits, energy and throttling" run \
    "model: {type: fcn, hidden: [$(sized 4096 8)]}, batch_size: $(sized 4096 2),
     measure: {repeats: 1, warmup_steps: 1, seconds: $(sized 3 1)}" \
    'results.json "pci_width": ?"[0-9]
results.json "power_limit_watts": ?"[0-9]
results.json "joules_per_sample": ?[0-9]
results.json "device_throttled_seconds": ?[0-9]'

  $EMULATED || check_workloads 2 2
  if has_tool compute-sanitizer; then
    for tool in memcheck racecheck synccheck; do
      for program in gpu_test gpu_mlp_test; do
        # The libraries' own calls may fail as they probe, and we check each of ours.
        MOST_SECONDS=150 check "$tool of $program" "${IN_STAGE[@]}" compute-sanitizer --tool "$tool" \
          --kernel-name "regex=$OUR_KERNELS" --report-api-errors no --error-exitcode 1 \
          "$STAGE/tests/bin/$program" '--test-case=three updates*,decoding*,every op*fp16,*agree in fp16'
      done
    done
  fi
  $EMULATED || check_workloads 3 4
}

# Nsight Compute on one step of each workload, with the card's clocks left as they are.
check_slowest_kernels() {
  local workload name precision script=$ROOT/tests/gpu/first_run/slowest_kernels.py
  for workload in "${WORKLOADS[@]}"; do
    name=ncu-$workload
    precision=$(precisions_of "$workload" | cut -d ' ' -f 1)
    [[ $workload != vgg16 && $workload != c3d ]] || precision=bf16
    # Tuning launches a kernel thousands of times, and a step only a few.
    check "$name" "${IN_STAGE[@]}" ncu --clock-control none --target-processes all \
      --kernel-name-base mangled --kernel-id "::regex:$OUR_KERNELS:^([1-9]|1[0-6])\$" \
      --metrics "$("$PYTHON" "$script" --metrics)" --page raw --print-units base --csv \
      --log-file "$(path_of "$name").csv" "$STAGE/bin/plugbench" run --out "$(path_of "$name")" \
      "$(experiment "$name" "$(model_of "$workload" full), precision: $precision, verify: false,
        cuda_graph: false, measure: {repeats: 1, warmup_steps: 0, steps: 1, evaluate: false}")"
  done
  finish_checks
  say "$("$PYTHON" "$script" "$LOGS/$PART"/ncu-*.csv 2>&1 | sed 's/^/    /')"
}

check_speed() {
  local deadline=$DEADLINE rehearsal=()
  one_at_a_time
  $EMULATED && rehearsal=(--emulated)
  # The rest of the time is for Nsight Compute.
  ! command -v ncu >/dev/null || DEADLINE=$((deadline - 100))
  check "each workload beside PyTorch" "$PYTHON" -B "$ROOT/tests/peers/gpu_ratio.py" \
    "${rehearsal[@]}" --deadline $((DEADLINE - SECONDS - 10)) --out "$LOGS/$PART" \
    --summary "$FOLDER/summary.txt" --only "${WORKLOADS[@]}" \
    -- "${IN_STAGE[@]}" "$STAGE/bin/plugbench"
  finish_checks
  grep ' batch ' "$(path_of "each workload beside PyTorch").log"

  DEADLINE=$deadline
  ! has_tool ncu || check_slowest_kernels
}

check_transformers() {
  local WORKLOADS=("${TRANSFORMERS[@]}") storage keys
  check_workloads 1 1
  for storage in $(sized 'bf16 int8 int4' int4); do
    [[ " ${WORKLOADS[*]} " == *" llama "* ]] || break
    keys=$(model_of llama "$(sized full small)")
    check_program "llama generates from $storage weights" run \
      "${keys/type: llama/type: llama, storage: $storage}, precision: bf16,
       measure: {repeats: 1, $(sized 'seconds: 2' 'warmup_steps: 0, steps: 1')}"
  done
  if ! $EMULATED; then
    check_tests gpu_test 'attention*,decoding*'
    check_workloads 2 2
  fi
  finish_checks
  if "$PYTHON" -c 'import importlib.util as u; exit(not u.find_spec("transformers"))' 2>/dev/null; then
    check_speed
  else
    say "left out: the ratios, since $PYTHON lacks transformers"
  fi
}

# figures_of OUT: a run's saved outputs, or else its losses, one on each line.
figures_of() {
  local file
  file=$(find "$1" -name out.safetensors)
  if [[ -n $file ]]; then
    od -A n -v -t f4 -w4 -j $((8 + $(od -A n -t u8 -N 8 "$file"))) "$file"
  else
    tr -d ' \n' <"$1/results.json" | grep -oP '"losses":\[\K[^]]*' | tr , '\n'
  fi
}

# run_and_agree OUT TOLERANCE COMMAND...: is verified, and differs from the same run in fp64 on the
# CPU by at most this share of the norm.
run_and_agree() {
  run_and_expect "$1" "" "${@:3}" &&
    "${@:3}" --set device=reference --set precision=fp32 --set verify=false --out "$1.cpu" || return
  paste <(figures_of "$1") <(figures_of "$1.cpu") | awk -v most="$2" '
    NF != 2 || /n/ { unpaired = 1 }
    { error += ($1 - $2) ^ 2; norm += $2 ^ 2 }
    END {
      print NR " figures differ by " sqrt(error) ", with a norm of " sqrt(norm)
      exit unpaired || !(norm > 0 && error <= most ^ 2 * norm)
    }'
}
export -f figures_of run_and_agree

check_onnx() {
  local -A tolerances=([fp32]=1e-4 [tf32]=1e-2 [fp16]=1e-2 [bf16]=8e-2)
  local -A keys=([infer]="outputs: {save: out.safetensors}"
    [train]="optimizer: {type: sgd, learning_rate: 0.02}")
  local model precision phase name
  for precision in $(sized 'fp32 fp16 bf16 tf32' fp32); do
    for model in "${ONNX_MODELS[@]}"; do
      for phase in infer train; do
        name="$model agrees with the CPU in $phase and $precision, and is verified"
        check "$name" run_and_agree "$(path_of "$name")" "${tolerances[$precision]}" \
          "${IN_STAGE[@]}" "$STAGE/bin/plugbench" run "$(experiment "$name" \
            "$(model_of "$model" full), phase: $phase, precision: $precision, ${keys[$phase]},
             measure: {repeats: 1, evaluate: false, warmup_steps: 0, steps: 3}")"
      done
    done
  done
}

# expect_health OUT CODES COMMAND...: the command ends with one of these codes, and has soaked.
expect_health() {
  "${@:3}" --out "$1"
  [[ " $2 " == *" $? "* ]] && grep -q '"name": *"slowdown"' "$1/health.json"
}
export -f expect_health

check_health() {
  local name="the GPUs are healthy" workload rehearsal=()
  one_at_a_time
  # The emulator's rates are far below any that is expected.
  $EMULATED && name="the checks of health run" && rehearsal=(--soak "$(experiment soak \
    "model: {type: fcn, hidden: [8]}, batch_size: 2, dataset: {type: synthetic, shape: [8]}")")
  check "$name" expect_health "$(path_of health)" "$(sized 0 '0 1 4')" "${IN_STAGE[@]}" \
    "$STAGE/bin/plugbench" health --device cuda --seconds "$(sized 60 1)" "${rehearsal[@]}"
  for workload in $(sized 'vgg16 resnet50 gpt2 llama mlp' gpt2); do
    check_program "$workload repeats its bits in a soak" run \
      "$(model_of "$workload" "$(sized full small)"),
       precision: $(precisions_of "$workload" | cut -d ' ' -f 1),
       measure: {soak: true, repeats: 1, $(sized 'seconds: 5' 'warmup_steps: 0, steps: 2')}"
  done
}

check_recordings() {
  local recorders workload size precisions
  recorders=$(sized "$STAGE/tests/gpu/recording/real" "$BUILD/tests/gpu/recording/emulated")
  stage recorder "$recorders/cuda.so"
  IN_STAGE+=("PLUGBENCH_RECORD_TO=$WORK/recording.txt")
  check "the device and NVML are recorded" "${IN_STAGE[@]}" "$recorders/record_device"
  # Planning asks every question, and runs nothing.
  for workload in $(printf '%s\n' "${WORKLOADS[@]}" "${TRANSFORMERS[@]}" | awk '!seen[$0]++'); do
    precisions=$(precisions_of "$workload" | cut -d ' ' -f "$(sized 1- 1)")
    for size in $(sized 'small full' small); do
      check "the plans of $workload at $size size are recorded" "${IN_STAGE[@]}" \
        "$STAGE/bin/plugbench" run --dry-run "$(experiment "$workload-$size" \
          "$(model_of "$workload" "$size"),
           sweep: {precision: [${precisions// /, }], layout: [$(sized 'nchw, nhwc' auto)]}")"
    done
  done
  check_tests gpu_test "$(sized 'every op*,three updates*,every candidate*' 'three updates*')"
}
