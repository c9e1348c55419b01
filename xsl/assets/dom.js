// Small helpers that the other scripts share.

/**
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {HTMLElement[]}
 */
export const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));

/**
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const within = (event, selector) => (event.target instanceof Element ? event.target.closest(selector) : null);

/** @type {(element: Element, name: string) => string} */
export const attribute = (element, name) => element.getAttribute(name) || "";
