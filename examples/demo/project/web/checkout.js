export function formatPrice(cents) {
  // TODO: use the customer's currency.
  return `$${(cents / 100).toFixed(2)}`;
}
