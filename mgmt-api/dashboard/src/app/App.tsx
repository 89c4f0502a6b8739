import { Loading } from "../ui/states";
import { Toasts } from "../ui/toasts";
import { Login } from "./Login";
import { useLogin, UserContext } from "./session";
import { Shell } from "./Shell";

export function App() {
  const login = useLogin();
  // It stays set between two tries, unlike `error`.
  const outage = login.errorUpdatedAt > login.dataUpdatedAt ? (login.error ?? new Error("")) : undefined;
  if (!login.data) return login.isFetched ? <Login outage={outage} /> : <Loading />;
  return (
    <UserContext key={login.data.name} value={login.data}>
      <Shell outage={outage && { error: outage, since: login.dataUpdatedAt }} />
      <Toasts />
    </UserContext>
  );
}
