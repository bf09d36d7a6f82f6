// Calls the broker's C++ code, compiled to WebAssembly: see web/builder/core/calls.cpp.
import { type Bytes, sha256, toBytes, toText } from "./bytes";
import type { HeldFile } from "./files";
import { type Finding, Refusal } from "./findings";

export interface Field {
  name: string;
  help: string;
  mosquitto: string;
  needsHost: boolean;
  kind: "boolean" | "number" | "text" | "list" | "table" | "file" | "choice";
  usual?: boolean | number | string | string[];
  min?: number;
  max?: number;
  choices?: string[];
}

export interface Section {
  name: string;
  repeats: boolean;
  fields: Field[];
  inner?: Section;
}

export interface BrokerEvent {
  kind:
    | "connected"
    | "turnedAway"
    | "subscribed"
    | "subscribeRefused"
    | "published"
    | "publishRefused"
    | "received"
    | "withheld"
    | "closed"
    | "log";
  client?: number;
  identity?: string;
  topic?: string;
  text: string;
}

type Report = Record<"errors" | "warnings", { file: string; line: number; what: string; fix: string }[]>;
type Word = string | Bytes;

interface Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  add_word(bytes: number): number;
  run(): number;
  answer_address(index: number): number;
  answer_bytes(index: number): number;
}

const passwordRounds = 10_000;
let compiled: Promise<WebAssembly.Module> | undefined;

const jsonIn = (answer?: Bytes): unknown => JSON.parse(toText(answer));

// The first of the files is the configuration.
export function wordsOf(files: HeldFile[]): Word[] {
  return files.flatMap((it) => [it.name, it.content, it.pem, it.hasIntermediate ? "intermediate" : ""]);
}

function findingsIn(answer: Bytes | undefined, files: HeldFile[]): Finding[] {
  const report = jsonIn(answer) as Report;
  const lines = toText(files[0]?.content).split("\n");
  return (["error", "warning"] as const).flatMap((tone) =>
    report[`${tone}s`].map(({ file, line, what, fix }) => {
      const quoted = file === files[0]?.name ? (lines[line - 1] ?? "").slice(0, 200) : "";
      return {
        tone,
        text: () => `${what}; ${fix}`,
        isEnglish: true,
        place: line ? `${file}:${line}: ${quoted}` : file,
      };
    }),
  );
}

export class Core {
  private constructor(private readonly exports: Exports) {}

  static async start(): Promise<Core> {
    compiled ??= fetch("core.wasm").then(async (response) => WebAssembly.compile(await response.arrayBuffer()));
    // The C library links these for its streams and locales. The core has no use for them.
    const notImplemented = 52;
    const system = new Proxy({}, { get: (_, name) => () => (String(name).startsWith("environ") ? 0 : notImplemented) });
    const instance = await WebAssembly.instantiate(await compiled, {
      wasi_snapshot_preview1: system,
      page: { fill_random: (address: number, bytes: number) => crypto.getRandomValues(core.view(address, bytes)) },
    });
    const core: Core = new Core(instance.exports as unknown as Exports);
    core.exports._initialize();
    return core;
  }

  schema(): { version: string; sections: Section[] } {
    return jsonIn(this.call("schema")[0]) as ReturnType<Core["schema"]>;
  }

  async check(files: HeldFile[]): Promise<{ findings: Finding[]; fingerprint: Bytes }> {
    const [report, hashed = toBytes("")] = this.call("check", ...wordsOf(files));
    return { findings: findingsIn(report, files), fingerprint: await sha256(hashed) };
  }

  pack(fingerprint: Bytes, template: Bytes, files: HeldFile[]): Bytes {
    const [error, iso] = this.call("pack", fingerprint, template, ...wordsOf(files));
    if (!iso?.length) throw new Refusal("failed", toText(error));
    return iso;
  }

  importMosquitto(files: HeldFile[]): { findings: Finding[]; toml: string; made: File[] } {
    const [report, toml, ...rest] = this.call("import", ...wordsOf(files));
    const made = rest.flatMap((content, at) => (at % 2 === 1 ? [new File([content], toText(rest[at - 1]))] : []));
    return { findings: findingsIn(report, files), toml: toText(toml), made };
  }

  async hashPassword(password: string): Promise<string> {
    const salt = crypto.getRandomValues(new Uint8Array(12));
    const key = await crypto.subtle.importKey("raw", toBytes(password), "PBKDF2", false, ["deriveBits"]);
    const method = { name: "PBKDF2", hash: "SHA-512", salt, iterations: passwordRounds };
    const digest = new Uint8Array(await crypto.subtle.deriveBits(method, key, 512));
    return toText(this.call("hash", String(passwordRounds), salt, digest)[0]);
  }

  play(...words: Word[]): BrokerEvent[] {
    const clocks = [performance.now().toFixed(), String(Date.now())];
    return this.call("play", ...clocks, ...words).map((it) => jsonIn(it) as BrokerEvent);
  }

  private view(address: number, bytes: number): Bytes {
    return new Uint8Array(this.exports.memory.buffer, address >>> 0, bytes);
  }

  private call(...words: Word[]): Bytes[] {
    for (const word of words) {
      const bytes = typeof word === "string" ? toBytes(word) : word;
      this.view(this.exports.add_word(bytes.length), bytes.length).set(bytes);
    }
    return Array.from({ length: this.exports.run() }, (_, index) =>
      this.view(this.exports.answer_address(index), this.exports.answer_bytes(index)).slice(),
    );
  }
}
