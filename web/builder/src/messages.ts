// The page's words. The English catalogue is the source; a model translated the others.
import english from "../public/languages/en.json";

export type Message = keyof typeof english;

export const languages: Record<string, string> = {
  en: "English",
  de: "Deutsch",
  es: "Español",
  fr: "Français",
  it: "Italiano",
  nl: "Nederlands",
  pl: "Polski",
  pt: "Português",
  tr: "Türkçe",
  ru: "Русский",
  uk: "Українська",
  ar: "العربية",
  ja: "日本語",
  ko: "한국어",
  zh: "中文",
};

let catalogue = english;

export function say(message: Message, ...values: (string | number)[]): string {
  return catalogue[message].replace(/\{(\d)\}/g, (_, index: string) => String(values[Number(index)]));
}

// The choice is kept in the URL, since the page stores nothing.
export function preferredLanguage(): string {
  const wishes = [location.hash.slice(1), ...navigator.languages].map((it) => it.replace(/-.*/, ""));
  return wishes.find((it) => Object.hasOwn(languages, it)) ?? "en";
}

export async function useLanguage(code: string): Promise<void> {
  catalogue = code === "en" ? english : ((await (await fetch(`languages/${code}.json`)).json()) as typeof english);
  document.documentElement.lang = code;
  document.documentElement.dir = code === "ar" ? "rtl" : "ltr";
  document.title = `ternmq: ${say("title")}`;
}
