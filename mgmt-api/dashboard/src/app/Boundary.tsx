import { Component, type ReactNode } from "react";

import { Notice } from "../ui/states";

/** Keeps a view that fails, or whose code has gone with an upgrade of the node, from taking the page with it. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Notice tone="bad">
        This could not be shown: {this.state.error.message} <button onClick={() => location.reload()}>Reload</button>
      </Notice>
    );
  }
}
