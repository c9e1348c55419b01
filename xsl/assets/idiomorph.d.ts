// The part of xsl/vendor/idiomorph.js that the portal uses. That file is served beside the other scripts.
export const Idiomorph: {
  morph(shown: Element, fresh: Element, config: {
    callbacks: {
      beforeNodeMorphed(shown: Node): boolean;
      beforeNodeRemoved(shown: Node): boolean;
      beforeAttributeUpdated(name: string, shown: Element): boolean;
    };
  }): void;
};
