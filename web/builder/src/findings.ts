// Errors, warnings and confirmations about the user's input.
import { type Message, say } from "./messages";

export interface Finding {
  tone: "error" | "warning" | "good";
  // Called at display time, so that it follows the current language.
  text: () => string;
  isEnglish?: boolean;
  place?: string;
  // A button that resolves it.
  action?: { id: string; label: () => string; run: () => Promise<Finding[]> };
}

export const finding = (tone: Finding["tone"], message: Message, ...values: (string | number)[]): Finding => ({
  tone,
  text: () => say(message, ...values),
});

export const hasError = (findings: Finding[]): boolean => findings.some((it) => it.tone === "error");

export class Refusal extends Error {
  readonly finding: Finding;

  constructor(message: Message, ...values: (string | number)[]) {
    super(message);
    this.finding = finding("error", message, ...values);
  }
}

export const findingOf = (error: unknown): Finding =>
  error instanceof Refusal ? error.finding : finding("error", "failed", String(error));
