// The parts of the drop-box page. build.js writes them.
export declare const script: string;
export declare const style: string;
export declare const body: string;
export declare const licences: string;
