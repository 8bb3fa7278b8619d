export { queryable, warehouseOf, withSides } from '../../operations/verify/open.ts';
