import { printMessage } from './terminal.ts';

export function printImageProgress(name: string, text: string): void {
  printMessage(`image ${name}: ${text}`);
}
