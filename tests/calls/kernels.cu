/* Kernels for the tests of calls. tests/fake_cuda/user_kernels.c also compiles them as C. */
extern "C" __global__ void scale(int n, float factor, const float *x, float *y) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        y[i] = factor * x[i];
    }
}

extern "C" __global__ void geometry(unsigned *sizes) {
    const unsigned found[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    for (int i = 0; i < 6; i++) {
        sizes[i] = found[i];
    }
}
