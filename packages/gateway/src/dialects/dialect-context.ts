import type { GatewayContext } from '../context.ts';
import type { Admissions } from './admissions.ts';
import type { LanguageList } from './language-list.ts';

export interface DialectContext {
  gateway: GatewayContext;
  languages: LanguageList;
  admissions: Admissions;
}
