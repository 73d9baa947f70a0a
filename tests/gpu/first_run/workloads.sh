# shellcheck shell=bash
# The workloads of the first run, and the copies of the bundle that run them. A new workload is a
# name in one of these lists, a case in each function here, and a plugin in CMakeLists.txt.

# shellcheck disable=SC2034 # the parts read them
{
  REHEARSED=(fcn5 conv1d mlp hashgrid vgg16 c3d)
  # tests/examples verifies this one under emulation.
  WORKLOADS=("${REHEARSED[@]}" resnet50)
  TRANSFORMERS=(gpt2 llama bert vit)
  # Each is a file that tests/gpu/onnx_models.py writes.
  ONNX_MODELS=(cnn.onnx transformer.onnx)
}

# model_of WORKLOAD SIZE: prints keys of an experiment. SIZE is `full`, or `small` for the emulator.
model_of() {
  local tiny="layers: 1, width: 16, heads: 2, mlp_width: 24" text="vocabulary: 37, sequence_length: 9"
  case $1-$2 in
    *.onnx-*) echo "model: {type: onnx, path: '$STAGE/tests/gpu/models/$1'}, batch_size: $(sized 64 2)" ;;
    fcn5-full) echo "model: fcn5, batch_size: 1024" ;;
    fcn5-small) echo "model: fcn5, batch_size: 2" ;;
    conv1d-full) echo "model: conv1d, batch_size: 128" ;;
    conv1d-small) echo "model: conv1d, batch_size: 2, dataset: {type: counter, shape: [8, 100]}" ;;
    mlp-full) echo "model: fused_mlp, dataset: image, batch_size: 262144" ;;
    mlp-small) echo "model: fused_mlp, dataset: image, batch_size: 128" ;;
    hashgrid-full) echo "model: {type: fused_mlp, encoding: hashgrid}, batch_size: 262144" ;;
    hashgrid-small) echo "model: {type: fused_mlp, encoding: hashgrid}, batch_size: 128" ;;
    vgg16-full) echo "model: vgg16, batch_size: 16" ;;
    vgg16-small) echo "model: vgg16, batch_size: 1, dataset: {type: synthetic, shape: [3, 32, 32]}" ;;
    c3d-full) echo "model: c3d, batch_size: 10" ;;
    c3d-small) echo "model: c3d, batch_size: 1, dataset: {type: synthetic, shape: [3, 2, 8, 8]}" ;;
    resnet50-full) echo "model: resnet50, batch_size: 16" ;;
    resnet50-small) echo "model: resnet50, batch_size: 2, dataset: {type: synthetic, shape: [3, 32, 32]}" ;;
    gpt2-full) echo "model: {type: gpt2, sequence_length: 1024}, batch_size: 4" ;;
    gpt2-small) echo "model: {type: gpt2, $tiny, $text}, batch_size: 2" ;;
    llama-full) echo "model: {type: llama, sequence_length: 512, new_tokens: 32}, phase: generate, batch_size: 2" ;;
    llama-small) echo "model: {type: llama, $tiny, $text, key_heads: 1, new_tokens: 3}, phase: generate, batch_size: 2" ;;
    bert-full) echo "model: bert, batch_size: 16" ;;
    bert-small) echo "model: {type: bert, $tiny, $text}, batch_size: 2" ;;
    vit-full) echo "model: vit, batch_size: 16" ;;
    vit-small) echo "model: {type: vit, $tiny, image_size: 6, patch_size: 2}, batch_size: 2" ;;
  esac
}

# precisions_of WORKLOAD: the most telling first. A rehearsal takes only that one.
precisions_of() {
  case $1 in
    mlp | hashgrid) echo fp16 bf16 ;;
    vgg16) echo tf32 bf16 fp32 fp16 ;;
    resnet50 | gpt2 | llama | bert | vit) echo bf16 tf32 fp32 fp16 ;;
    *) echo fp32 bf16 tf32 fp16 ;;
  esac
}

# sized FULL SMALL: prints the one for this run.
sized() {
  if $EMULATED; then echo "$2"; else echo "$1"; fi
}

# experiment NAME KEYS: writes the file beside the logs, and prints its path.
experiment() {
  local file
  file=$(path_of "$1").yaml
  echo "{name: first-run, device: cuda, $2}" >"$file"
  echo "$file"
}

# stage NAME PLUGINS...: unpacks the bundle, with these plugins in place of its own, and sets STAGE
# to that folder and IN_STAGE to the words that run a command with it.
stage() {
  local libraries folder
  STAGE=$WORK/$1
  mkdir "$STAGE" && tar --extract --gzip --no-same-owner --file "$BUNDLE" --directory "$STAGE"
  libraries=$("$PYTHON" -c 'import glob, nvidia
print(":".join(lib for path in nvidia.__path__ for lib in sorted(glob.glob(path + "/*/lib"))))' \
    2>/dev/null)
  for folder in "${LD_LIBRARY_PATH:-}" "${CUDA_HOME:-/usr/local/cuda}/lib64"; do
    libraries+=${folder:+${libraries:+:}$folder}
  done
  IN_STAGE=(env "PLUGBENCH_TEST_ROOT=$STAGE" "XDG_CACHE_HOME=$WORK/cache" PLUGBENCH_PLUGIN_PATH=)
  if $EMULATED; then
    cp "$BUILD"/tests/gpu/{emulated,fused_mlp}/plugins/*.so "$STAGE/lib/plugbench"
    libraries=$BUILD/tests/gpu/emulator:$BUILD/tests/gpu/nvml/double:$libraries
    IN_STAGE+=(PLUGBENCH_EMULATOR_ENGINES=1 "PLUGBENCH_EMULATOR_MEMORY_BYTES=$((4 << 30))")
    # The doubles copy each operand, and would spend half their time in page faults.
    IN_STAGE+=(GLIBC_TUNABLES=glibc.malloc.hugetlb=1)
  fi
  (($# == 1)) || cp "${@:2}" "$STAGE/lib/plugbench"
  chmod -R go-w "$STAGE"
  IN_STAGE+=("LD_LIBRARY_PATH=$libraries")
}
