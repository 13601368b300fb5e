import { createRoot } from 'react-dom/client';
import { App } from './frame/app.tsx';
import { shareWithOtherTabs } from './frame/token.ts';

shareWithOtherTabs();
createRoot(document.getElementById('root') as HTMLElement).render(<App />);
