import { createRoot } from 'react-dom/client';
import { App } from './app.tsx';
import { shareWithOtherTabs } from './session.ts';

shareWithOtherTabs();
createRoot(document.getElementById('root') as HTMLElement).render(<App />);
