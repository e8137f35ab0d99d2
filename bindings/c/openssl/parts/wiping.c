/* An allocator for OpenSSL that wipes what it frees. */

static void wiping_free(void *block, const char *file, int line) {
    (void)file, (void)line;
    if (block) OPENSSL_cleanse(block, malloc_usable_size(block));
    free(block);
}

static void *wiping_realloc(void *block, size_t len, const char *file, int line) {
    void *moved = len ? malloc(len) : NULL;
    if (len && !moved) return NULL;
    size_t old_len = block ? malloc_usable_size(block) : 0;
    if (moved && block) memcpy(moved, block, len < old_len ? len : old_len);
    wiping_free(block, file, line);
    return moved;
}

keyfade_status keyfade_openssl_wipe_freed_memory(void) {
    CRYPTO_malloc_fn allocate;
    CRYPTO_get_mem_functions(&allocate, NULL, NULL);
    /* OpenSSL would let these functions free another allocator's blocks, at any time. */
    if (allocate != CRYPTO_malloc) return usage("OpenSSL has the program's allocator; wipe there");
    if (CRYPTO_set_mem_functions(NULL, wiping_realloc, wiping_free)) return KEYFADE_OK;
    return usage("OpenSSL is in use already; ask for wiping first of all");
}
