/** Hands bytes to the browser as a download. Their type keeps it from ever showing them as a page. */
export function save(path: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: path.split('/').at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
