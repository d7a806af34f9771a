// Run the kernel, compare its output with the CPU's, and report to the harness.
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" const char *smoke_launch(const int *input, int *output, int count);

constexpr int COUNT = 4096;

static void stop_on(const char *error) {
    if (!error) return;
    fprintf(stderr, "CUDA error: %s\n", error);
    exit(1);
}

static void check(cudaError_t status) {
    stop_on(status == cudaSuccess ? nullptr : cudaGetErrorString(status));
}

static int count_right_values() {
    static int input[COUNT], output[COUNT];
    for (int i = 0; i < COUNT; i++) input[i] = i % 1000 - 499;
    int *device;
    check(cudaMalloc(&device, 2 * sizeof input));
    check(cudaMemcpy(device, input, sizeof input, cudaMemcpyHostToDevice));
    stop_on(smoke_launch(device, device + COUNT, COUNT));
    check(cudaMemcpy(output, device + COUNT, sizeof output, cudaMemcpyDeviceToHost));
    int right = 0;
    for (int i = 0; i < COUNT; i++) right += output[i] == input[i] * input[i] + i;
    return right;
}

// The driver reads the variable once, so this takes a process of its own, forked before any CUDA call.
static bool runs_without_jit() {
    pid_t child = fork();
    if (child == 0) {
        setenv("CUDA_DISABLE_PTX_JIT", "1", 1);
        close(STDERR_FILENO);
        _exit(count_right_values() != COUNT);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
}

int main() {
    bool jit = !runs_without_jit();
    int right = count_right_values();
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    printf("GGUF_MATRIX {\"checks\": [{\"name\": \"kernel\", \"passed\": %s, "
           "\"detail\": \"%d of %d values exact\"}], \"jit\": %s, \"gpu\": \"",
           right == COUNT ? "true" : "false", right, COUNT, jit ? "true" : "false");
    for (unsigned char byte : device.uuid.bytes) printf("%02x", byte);
    printf("\"}\n");
}
