// An extension for pi, which reads no variable for a base URL. `graticule run` loads it with --extension.

// Only a provider that still has its usual address is moved. The user's key for another is not meant for that one.
const PROVIDERS = {
  anthropic: ["https://api.anthropic.com", process.env.ANTHROPIC_BASE_URL],
  openai: ["https://api.openai.com/v1", process.env.OPENAI_BASE_URL],
  google: ["https://generativelanguage.googleapis.com/v1beta", process.env.GEMINI_API_BASE],
};

export default function (pi) {
  pi.on("session_start", (_event, context) => {
    for (const [name, [usual, proxy]] of Object.entries(PROVIDERS)) {
      const models = context.modelRegistry.getAll().filter((model) => model.provider === name);
      if (models.every((model) => model.baseUrl === usual)) {
        pi.registerProvider(name, { baseUrl: proxy });
      }
    }
  });
}
