// A part of cuDNN that needs a function which no driver has.
int cuFunctionOfALaterDriver(void);

int cudnnUseLaterDriver(void) { return cuFunctionOfALaterDriver(); }
