/* A stand-in for a CUDA runtime, whose cudaMalloc tells its release, or a plug-in that links one. */
int cudaMalloc(void** address, unsigned long bytes);

#ifdef RUNTIME
int cudaMalloc(void** address, unsigned long bytes) { return address == 0 && bytes == 0 ? RUNTIME : 0; }
#else
int by_call(void) { return -cudaMalloc(0, 0); }
int by_tail_call(void) { return cudaMalloc(0, 0); }
#endif
