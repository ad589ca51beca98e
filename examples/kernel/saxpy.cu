/* y = a * x + y, in plain CUDA. It knows nothing of tensorspan or of any framework. */
extern "C" __global__ void saxpy(long long n, float a, const float *x, float *y) {
    const long long step = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) {
        y[i] += a * x[i];
    }
}
