#include <cuda_runtime.h>

__global__ void square_plus_index(const int *input, int *output, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) output[index] = input[index] * input[index] + index;
}

// Takes device pointers. Returns the text of the error, or null.
extern "C" const char *smoke_launch(const int *input, int *output, int count) {
    square_plus_index<<<(count + 255) / 256, 256>>>(input, output, count);
    cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) status = cudaDeviceSynchronize();
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
