// Prints what gpuvet's probe prints under a PyTorch that was built without CUDA.
#include <cstdio>

int main() { std::puts(R"(gpuvet-torch: {"installed": true, "version": "2.8.0+cpu", "cuda": ""})"); }
