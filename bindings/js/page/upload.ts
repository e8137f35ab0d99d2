/** How long an upload may go without progress. */
const STALL_MILLIS = 120_000;

/** Posts a file as the whole body. `fetch` would report no progress. */
export function upload(file: File, address: string, progress: (share: number) => void): Promise<void> {
  const [request, url] = [new XMLHttpRequest(), new URL(address, location.href)];
  url.hash = "";
  const watch = (): number => window.setTimeout(() => request.abort(), STALL_MILLIS);
  let timer = watch();
  return new Promise((resolve, reject) => {
    request.upload.onprogress = (event) => {
      clearTimeout(timer);
      timer = watch();
      progress(event.loaded / event.total);
    };
    request.onloadend = () => clearTimeout(timer);
    request.onerror = request.onabort = () => reject(new Error("the server did not answer, or did not allow it"));
    request.onload = () => {
      // A browser follows most redirects without the body, so their success says nothing of the file.
      if (request.responseURL !== url.href) {
        reject(new Error("the server redirected it"));
      } else if (request.status >= 200 && request.status < 300) {
        resolve();
      } else {
        reject(new Error(`the server answered with error ${request.status}`));
      }
    };
    request.open("POST", url);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("Content-Disposition", `attachment; filename="${file.name}"`);
    request.send(file);
  });
}
