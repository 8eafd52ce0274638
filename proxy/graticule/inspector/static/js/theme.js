// The system's colour scheme, unless the reader has chosen the other.

const KEY = "graticule-theme";

export function offerThemes(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");
  const other = () => ((localStorage.getItem(KEY) ?? preferred()) === "dark" ? "light" : "dark");

  function apply() {
    document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? "";
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
  }

  button.addEventListener("click", () => {
    if (other() === preferred()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other());
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
