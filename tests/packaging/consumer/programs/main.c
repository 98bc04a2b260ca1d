int layer_is_right(void);

int main(void) { return layer_is_right() ? 0 : 1; }
