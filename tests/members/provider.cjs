// A certified OpenID Connect provider on loopback. Its login page takes any name and password.
const [library, port, redirect] = process.argv.slice(2);

import(library).then(({ default: Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "toolhub", client_secret: "provider-secret", redirect_uris: [redirect] }],
    claims: { email: ["email", "email_verified"] },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }),
    }),
  });
  provider.use(async (context, next) => {
    await next();
    if (context.path === "/me" && context.body.sub === "mixed-up") context.body.sub = "someone else";
  });
  provider.listen(port, "127.0.0.1", () => console.log("listening"));
});
