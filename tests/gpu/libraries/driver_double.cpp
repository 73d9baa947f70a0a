// As much of libcuda as cuDNN needs to build a plan that it compiles at run time: it loads the
// code, which is never launched.

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
extern "C" {

int cuLibraryLoadData(void** library) {
  static char loaded;
  *library = &loaded;
  return 0;
}

int cuLibraryGetKernel(void** kernel, void* library) {
  *kernel = library;
  return 0;
}

int cuLibraryUnload() {
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

// cuDNN offers no such plan unless the build also gives this the name of each other call it knows.
extern "C" int refuse_as_a_stub() {
  return 34;  // CUDA_ERROR_STUB_LIBRARY
}
