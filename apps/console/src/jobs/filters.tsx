import { type ReactNode, useEffect, useRef, useState } from 'react';
import { time, visible } from '../format.ts';
import { changeQuery, jobLink, linkWith, type Query } from '../frame/route.ts';
import { BADGE_KINDS, badgeStyleOf, NOT_OK } from '../job-badge.ts';
import { Notice } from '../parts/states.tsx';
import { PERIODS } from '../periods.ts';
import { activeFilters, chosenTimes, idIn, isWholeField, type Scope } from './job-query.ts';

const WHOLE_ID_LENGTH = 36;
const MORE = { tag: 'Tag', metadata: 'Metadata', workspace: 'Workspace', session: 'Session', image: 'Image' };
const FIELDS = ['tag', 'metadata'];
/** What else goes when a filter does. */
export const WITH_ANY_FILTER = { before: null };

interface FiltersProps {
  query: URLSearchParams;
  scope: Scope;
  seesAll: boolean;
}

export function Filters({ query, scope, seesAll }: FiltersProps): ReactNode {
  const search = useRef<HTMLInputElement>(null);
  const active = activeFilters(query, scope);
  const [wantsMore, setWantsMore] = useState(false);
  const showsMore = wantsMore || active.some((name) => name in MORE);
  const bound = (name: string, cleared: Query = {}) => ({
    value: query.get(name) ?? '',
    onChange: ({ target }: { target: { value: string } }) =>
      changeQuery({ [name]: target.value, ...WITH_ANY_FILTER, ...cleared }),
  });
  const { from, until } = chosenTimes(query);
  const unfinished = FIELDS.find((name) => active.includes(name) && !isWholeField(name, query.get(name) ?? ''));

  useEffect(() => {
    function focusOnSlash(event: KeyboardEvent): void {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      search.current?.focus();
    }
    addEventListener('keydown', focusOnSlash);
    return () => removeEventListener('keydown', focusOnSlash);
  }, []);

  return (
    <search className="stack filters">
      <div className="row">
        <input
          ref={search}
          type="search"
          className="find"
          aria-label="Find a job"
          placeholder="Find by command, tag, metadata or id"
          spellCheck={false}
          onKeyDown={({ key, currentTarget }) => key === 'Enter' && openIfId(currentTarget.value)}
          {...bound('search')}
        />
        {(seesAll || query.has('subject')) && !scope.subject && (
          <label>
            Subject
            <input type="search" placeholder="Any" spellCheck={false} autoCapitalize="off" {...bound('subject')} />
          </label>
        )}
        <label>
          Outcome
          <select {...bound('outcome')}>
            <option value="">Any</option>
            {BADGE_KINDS.flatMap((each) => (each === 'ok' ? [each, NOT_OK] : each)).map((badgeKind) => (
              <option key={badgeKind} value={badgeKind}>
                {badgeKind === NOT_OK ? 'not ok (all below)' : badgeStyleOf(badgeKind).label}
              </option>
            ))}
          </select>
        </label>
        <label>
          Submitted
          <select {...bound('period', { from: null, to: null })}>
            <option value="">At any time</option>
            {PERIODS.map(({ name, label }) => (
              <option key={name} value={name}>
                {label}
              </option>
            ))}
            <option value="between">Between…</option>
          </select>
        </label>
        {query.get('period') === 'between' && (
          <>
            <TimeInput label="From" name="from" query={query} />
            <TimeInput label="To" name="to" query={query} />
          </>
        )}
        {!showsMore && (
          <button type="button" onClick={() => setWantsMore(true)}>
            More filters
          </button>
        )}
        {query.has('id') && <Chip name="id">id starts with {visible(query.get('id') ?? '')}</Chip>}
        {query.has('ended') && <Chip name="ended">ended since {time(query.get('ended'))}</Chip>}
        {query.has('pool') && <Chip name="pool">waits in {visible(query.get('pool') ?? '')}</Chip>}
        {active.length > 0 && (
          <a
            className="touch"
            href={linkWith({
              ...Object.fromEntries(active.map((name) => [name, null])),
              from: null,
              to: null,
              ...WITH_ANY_FILTER,
            })}
          >
            Clear
          </a>
        )}
      </div>
      {showsMore && (
        <div className="row" onFocusCapture={() => setWantsMore(true)}>
          {Object.entries(MORE).map(([name, label], at) => (
            <label key={name}>
              {label}
              <input
                type="search"
                placeholder={FIELDS.includes(name) ? 'name:value' : 'Any'}
                spellCheck={false}
                autoCapitalize="off"
                // biome-ignore lint/a11y/noAutofocus: it takes over from the button that showed it
                autoFocus={wantsMore && at === 0}
                {...bound(name)}
              />
            </label>
          ))}
        </div>
      )}
      {unfinished && (
        <Notice tone="quiet" title={`Write the ${unfinished} as name:value.`}>
          Until then it filters nothing.
        </Notice>
      )}
      {until <= from && <Notice tone="warn" title="The end is before the start, so no job can match." />}
    </search>
  );
}

/** A job that is too old for the list is still found by its whole id. */
function openIfId(text: string): void {
  const id = idIn(text);
  if (id?.length === WHOLE_ID_LENGTH) location.hash = jobLink(id);
}

/** Shows the browser's local time. The address has it in UTC, and so means the same to a reader in another zone. */
function TimeInput({ label, name, query }: { label: string; name: string; query: URLSearchParams }): ReactNode {
  const given = new Date(query.get(name) ?? Number.NaN);
  const inUtc = (ms: number): string => (Number.isNaN(ms) ? '' : new Date(ms).toISOString().replace(/:[\d.]+Z$/, ''));
  function change(local: string): void {
    const utc = inUtc(Date.parse(local));
    changeQuery({ [name]: utc && `${utc}Z`, ...WITH_ANY_FILTER });
  }
  return (
    <label>
      {label}
      <input
        type="datetime-local"
        max="9999-12-31T23:59"
        value={inUtc(given.getTime() - given.getTimezoneOffset() * 60_000)}
        onChange={({ target }) => change(target.value)}
      />
    </label>
  );
}

/** A filter that came with a link, and has no control of its own. */
function Chip({ name, children }: { name: string; children: ReactNode }): ReactNode {
  return (
    <a className="tag removable" href={linkWith({ [name]: null, ...WITH_ANY_FILTER })} title="Remove this filter">
      {children}
    </a>
  );
}
