# Read by the build of llama-cpp-python. The benchmark needs only libllama, and the rest takes minutes to compile.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
