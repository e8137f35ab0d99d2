/** The WebAssembly module, gzipped and in base 64. build.js writes it. */
export declare const code: string;
