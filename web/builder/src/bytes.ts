export type Bytes = Uint8Array<ArrayBuffer>;

export const toBytes = (text: string): Bytes => new TextEncoder().encode(text);
export const toText = (bytes?: Bytes): string => new TextDecoder().decode(bytes);
export const toHex = (bytes: Bytes): string => Array.from(bytes, (it) => it.toString(16).padStart(2, "0")).join("");
export const fromHex = (hex: string): Bytes => Uint8Array.from(hex.match(/../g) ?? [], (it) => parseInt(it, 16));
export const sha256 = async (bytes: Bytes): Promise<Bytes> =>
  new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
